"""From cells to vectors and back, with a map of its own for each column and no loop over columns."""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn._layers import normal
from .layers import member_positions
from .rows import Schema

FREQUENCIES = (0.1, 0.17, 0.3, 0.5, 0.85, 1.4, 2.4, 4.0)
N_RAMPS = 24


class LevelIndex(nn.Module):
    """Where each categorical column lies when the levels of all stand side by side."""

    counts: Tensor  # (columns,): how many levels each has
    starts: Tensor  # (columns,): the position of its first level
    columns: Tensor  # (levels,): the column that each level belongs to

    def __init__(self, level_counts: tuple[int, ...], logit_limit: float) -> None:
        super().__init__()
        self.logit_limit = logit_limit
        starts = list(itertools.accumulate(level_counts, initial=0))[:-1]
        columns = [column for column, count in enumerate(level_counts) for _ in range(count)]
        for name, values in {"counts": level_counts, "starts": starts, "columns": columns}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)

    def log_softmax(self, logits: Tensor) -> Tensor:
        """Normalise (members, levels, rows) within each column."""
        logits = logits.clamp(-self.logit_limit, self.logit_limit)
        members, _, rows = logits.shape
        totals = logits.new_zeros(members, len(self.counts), rows).index_add(1, self.columns, logits.exp())
        return logits - totals.log().index_select(1, self.columns)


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
        detail = member_positions(members)[:, None]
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


class CellEmbedding(nn.Module):
    """A linear map of each number's basis functions, and a vector for each level and each hidden level.

    Rows are the last axis of the result. Cells are narrow, so that is the axis worth vectorising over.
    """

    firsts: Tensor

    def __init__(self, schema: Schema, members: int, width: int, basis_std: Tensor, level_std: float) -> None:
        super().__init__()
        slots = list(itertools.accumulate((count + 1 for count in schema.level_counts), initial=0))
        self.register_buffer("firsts", torch.tensor(slots[:-1], dtype=torch.long), persistent=False)
        self.weight = nn.Parameter(
            normal(members, schema.n_numbers, width, len(basis_std), std=1) * basis_std
        )
        self.levels = nn.Parameter(normal(members, slots[-1], width, std=level_std))

    def forward(self, basis: Tensor, levels: Tensor, gain: Tensor | float = 1.0) -> Tensor:
        """`basis` (columns, functions, rows), `levels` (rows, columns) -> (members, columns, width, rows).

        Both may have a leading members axis. `gain` weighs the basis functions.
        """
        members, _, width, _ = self.weight.shape
        weight, slots = self.weight * gain, (levels + self.firsts).mT
        if levels.ndim == 2:  # rows that all members share are embedded by one wide product, much faster
            numbers = weight.transpose(0, 1).flatten(1, 2) @ basis
            numbers = numbers.unflatten(1, (members, width)).transpose(0, 1)
            vectors = F.embedding(slots, self.levels.transpose(0, 1).flatten(1))
            vectors = vectors.unflatten(2, (members, width)).permute(2, 0, 3, 1)
        else:
            numbers = weight @ basis
            vectors = self.levels[torch.arange(members, device=slots.device)[:, None, None], slots].mT
        return torch.cat([numbers, vectors], 1)
