"""The feed-forward layers, which work on each row alone."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn._layers import Linear, uniform
from .cells import member_positions
from .network import Size
from .rows import Rows

N_DROPOUT_MASKS = 16


class FeedForward(nn.Module):
    """A residual MLP. Each member has its own dropout rate, and their mean is `size.dropout`."""

    rates: Tensor

    def __init__(self, width: int, size: Size) -> None:
        super().__init__()
        members, hidden_width = size.members, size.constants.hidden_ratio * width
        self.layer_norm, self.dropout = size.constants.layer_norm, size.dropout
        self.up = Linear(members, width, hidden_width, gain=1.0 if self.layer_norm else 2.0)
        self.down = Linear(members, hidden_width, width, gain=0.1)
        # Shuffled, so that a member's rate is unrelated to the detail of its number basis.
        rates = member_positions(members)[(torch.arange(members) * 0.618 % 1).argsort()]
        reach = min(size.dropout, (1 - size.dropout) / 2)
        self.register_buffer("rates", (size.dropout + reach * (2 * rates - 1))[:, None, None])

    def forward(self, h: Tensor, dropout_scale: float = 0.0) -> Tensor:
        hidden = F.silu(self.up(F.layer_norm(h, h.shape[-1:]) if self.layer_norm else h))
        if self.training and dropout_scale * self.dropout > 0:
            members, rows, width = hidden.shape
            # Rows share a few masks, because random numbers are slow to draw on a CPU.
            n_masks = rows if rows % N_DROPOUT_MASKS else N_DROPOUT_MASKS
            kept = 1 - dropout_scale * self.rates
            keep = (uniform(members, n_masks, width, device=h.device) < kept) / kept
            hidden = (hidden.unflatten(1, (-1, n_masks)) * keep[:, None].to(hidden.dtype)).flatten(1, 2)
        return h + self.down(hidden)


class TargetEncodingLayer(nn.Module):
    """Adds a row's target encodings to its state.

    It comes after all keys and values are made, so no row sees another's. They are made of the labels of
    third rows, and so might contain its own label.
    """

    def __init__(self, n_encodings: int, width: int, size: Size) -> None:
        super().__init__()
        self.to_row = Linear(size.members, n_encodings, width, gain=0.5)
        self.feed_forward = FeedForward(width, size)

    def forward(self, h: Tensor, rows: Rows, dropout_scale: float = 0.0) -> Tensor:
        encodings = rows.tensors["target_encodings"].expand(len(h), -1, -1)
        return self.feed_forward(h + self.to_row(encodings), dropout_scale)
