"""A running average of the weights, which is what validation scores and a fit keeps."""

import copy

import torch
from torch import Tensor

from .._networks.network import Network
from .schedule import Schedule

AVERAGED_SHARE = 0.15  # of the steps so far. The window closes as the rate falls, and noise with it


class WeightAverage:
    def __init__(self, trained: Network) -> None:
        self.network = copy.deepcopy(trained).requires_grad_(False)
        self._means: list[Tensor] = list(self.network.parameters())
        self._weights: list[Tensor] = list(trained.parameters())
        self._trained = trained

    @torch.no_grad()
    def update(self, schedule: Schedule) -> None:
        if schedule.step == 0:  # a callback may have loaded another state since the copy was made
            self.network.load_state_dict(self._trained.state_dict())
        window = 1 + AVERAGED_SHARE * schedule.step * schedule.cool_down
        torch._foreach_lerp_(self._means, self._weights, 1 / window)
