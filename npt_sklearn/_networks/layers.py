"""The feed-forward layer that follows each attention layer of the compact network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn._layers import Linear, uniform

N_DROPOUT_MASKS = 16


class FeedForward(nn.Module):
    """A residual MLP. Members' dropout rates are spread around `dropout`."""

    rates: Tensor

    def __init__(self, members: int, width: int, dropout: float) -> None:
        super().__init__()
        self.up = Linear(members, width, 2 * width, gain=1.0)
        self.down = Linear(members, 2 * width, width, gain=0.1)
        # Dealt out of step with the members' detail, so that the two do not rise together.
        rates = member_positions(members)[(torch.arange(members) * 0.618 % 1).argsort()]
        reach = min(dropout, (1 - dropout) / 2)
        self.register_buffer("rates", (dropout + reach * (2 * rates - 1))[:, None, None])

    def forward(self, h: Tensor) -> Tensor:
        hidden = F.silu(self.up(F.layer_norm(h, h.shape[-1:])))
        if self.training:  # rows share a few masks, because random numbers are slow to draw on a CPU
            members, rows, width = hidden.shape
            n_masks = rows if rows % N_DROPOUT_MASKS else N_DROPOUT_MASKS
            keep = (uniform(members, n_masks, width, device=h.device) >= self.rates) / (1 - self.rates)
            hidden = (hidden.unflatten(1, (-1, n_masks)) * keep[:, None].to(hidden.dtype)).flatten(1, 2)
        return h + self.down(hidden)


def member_positions(members: int) -> Tensor:
    """A position for each member, evenly spaced from 0 to 1."""
    return torch.linspace(0, 1, members) if members > 1 else torch.tensor([0.5])
