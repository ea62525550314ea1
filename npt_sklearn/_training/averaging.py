"""A running average of the weights, which is what validation scores and a fit keeps."""

import copy

import torch

from .._networks.network import Network
from .schedule import Schedule

AVERAGED_SHARE = 0.15  # of the steps so far. The window closes as the rate falls, and noise with it


class WeightAverage:
    def __init__(self, trained: Network) -> None:
        self.network = copy.deepcopy(trained).requires_grad_(False)
        self._means, self._weights = list(self.network.parameters()), list(trained.parameters())

    @torch.no_grad()
    def update(self, schedule: Schedule) -> None:
        window = 1 + AVERAGED_SHARE * schedule.step * schedule.rate_factor
        torch._foreach_lerp_(self._means, self._weights, 1 / window)
