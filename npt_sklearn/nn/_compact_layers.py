"""The layers of the compact network. `h` is each row's vector: (members, rows, width)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._layers import Linear, full_precision, uniform
from ._network import Size
from ._peers import KEY_WIDTH, attend_by_distance

FREQUENCIES = (0.1, 0.17, 0.3, 0.5, 0.85, 1.4, 2.4, 4.0)
N_RAMPS = 24
N_DROPOUT_MASKS = 16


class NumberBasis(nn.Module):
    """Fixed functions of a number: mask bit, value, rank, waves of the value and ramps of the rank.

    They are computed once for all members. `gain` dims the finer ones, by another amount for each member.
    """

    frequencies: Tensor
    ramp_starts: Tensor
    gain: Tensor

    def __init__(self, members: int) -> None:
        super().__init__()
        frequencies = torch.tensor(FREQUENCIES)
        detail = _spread(members)[:, None]
        waves = torch.exp(-0.5 * (frequencies / (0.1 * 20**detail)) ** 2)
        gain = torch.cat([torch.ones(members, 3), waves, waves, (0.7 * detail).expand(-1, N_RAMPS)], 1)
        self.register_buffer("frequencies", 2 * math.pi * frequencies[:, None])
        self.register_buffer("ramp_starts", torch.arange(N_RAMPS)[:, None] + 0.5 - N_RAMPS / 2)
        self.register_buffer("gain", gain[:, None, None])
        self.initial_std = torch.tensor([0.0, 0.2, 0.2] + [0.1] * 2 * len(FREQUENCIES) + [0.0] * N_RAMPS)

    def forward(self, numbers: Tensor) -> Tensor:
        """(rows, columns, 3) -> (columns, functions, rows)."""
        numbers = numbers.movedim(-3, -1).contiguous()
        _, value, rank = numbers.nan_to_num().split(1, -2)
        hidden = numbers[..., :1, :].isnan().to(numbers.dtype)
        angles = value * self.frequencies
        ramps = (rank * N_RAMPS - self.ramp_starts).clamp_(-0.5, 0.5)
        basis = torch.cat([hidden, value, 3.5 * rank, angles.cos(), angles.sin(), ramps], -2)
        basis[..., 1:, :] *= 1 - hidden
        return basis


class _FeedForward(nn.Module):
    """A residual MLP. Members' dropout rates are spread around `size.dropout`."""

    rates: Tensor

    def __init__(self, width: int, size: Size) -> None:
        super().__init__()
        self.up = Linear(size.members, width, 2 * width, gain=1.0)
        self.down = Linear(size.members, 2 * width, width, gain=0.1)
        # Dealt out of step with the members' detail, so that the two do not rise together.
        rates = _spread(size.members)[(torch.arange(size.members) * 0.618 % 1).argsort()]
        reach = min(size.dropout, (1 - size.dropout) / 2)
        self.register_buffer("rates", (size.dropout + reach * (2 * rates - 1))[:, None, None])

    def forward(self, h: Tensor) -> Tensor:
        hidden = F.silu(self.up(F.layer_norm(h, h.shape[-1:])))
        if self.training:  # rows share a few masks, because random numbers are slow to draw on a CPU
            members, rows, width = hidden.shape
            n_masks = rows if rows % N_DROPOUT_MASKS else N_DROPOUT_MASKS
            keep = (uniform(members, n_masks, width, device=h.device) >= self.rates) / (1 - self.rates)
            hidden = (hidden.unflatten(1, (-1, n_masks)) * keep[:, None].to(hidden.dtype)).flatten(1, 2)
        return h + self.down(hidden)


class BetweenAttributes(nn.Module):
    """PMA over a row's cells, seeded by the row itself, then an MLP.

    Each column has its own embedding already, so a head takes one channel of the cells, unprojected, as
    key and value. The attention is written out because fused kernels are slow on thousands of tiny sets.
    """

    def __init__(self, n_columns: int, width: int, size: Size) -> None:
        super().__init__()
        self.query = Linear(size.members, width, size.n_heads, gain=1.0)
        self.column_bias = nn.Parameter(torch.zeros(size.members, n_columns, size.n_heads, 1))
        self.mix = Linear(size.members, size.n_heads, width, gain=0.5)
        self.feed_forward = _FeedForward(width, size)

    def forward(self, h: Tensor, cells: Tensor) -> Tensor:
        """`cells` is (members, columns, heads, rows)."""
        queries = self.query(h).mT.contiguous()[:, None]
        weights = torch.addcmul(self.column_bias, cells, queries.to(cells.dtype)).softmax(1)
        return self.feed_forward(h + self.mix((weights * cells).sum(1).mT))


class BetweenDatapoints(nn.Module):
    """Attention by squared distance, with one map for queries and keys as in TabR, then an MLP."""

    def __init__(self, n_values: int, width: int, size: Size) -> None:
        super().__init__()
        self.key = Linear(size.members, width, KEY_WIDTH, gain=1.0)
        self.read = Linear(size.members, KEY_WIDTH + n_values, width, gain=1.0)
        self.feed_forward = _FeedForward(width, size)

    def keys(self, h: Tensor) -> Tensor:
        with full_precision(h):
            return self.key(h)

    def forward(
        self, h: Tensor, queries: Tensor, memory: Tensor, ballots: Tensor | None, allowed: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The new state, and the vote: each value's mean over those of the rows read that show it.

        `ballots` holds the context's values, 0 where hidden, then a 1 where they show.
        """
        if ballots is not None:
            memory = torch.cat([memory, ballots.expand(len(h), -1, -1)], -1)
        with full_precision(h):
            mean = attend_by_distance(queries, memory, allowed)
            near, _, sums, shares = mean.tensor_split(
                [KEY_WIDTH, KEY_WIDTH + 1, self.read.weight.shape[1] + 1], -1
            )
            vote = sums / shares.clamp(min=1e-10)
            h = h + self.read(torch.cat([queries - near, vote], -1))
        return self.feed_forward(h), vote


def _spread(members: int) -> Tensor:
    """A position for each member, evenly spaced from 0 to 1."""
    return torch.linspace(0, 1, members) if members > 1 else torch.tensor([0.5])
