"""From cells to vectors and back, with a map of its own for each column and no loop over columns."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn._layers import normal
from .rows import Schema

FEW_LEVELS = 64  # up to here, a product with one-hot rows is faster than looking levels up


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


class CellEmbedding(nn.Module):
    """A linear map of each number's basis functions, and a vector for each level and each hidden level.

    Rows are the last axis of the result. Cells are narrow, so that is the axis worth vectorising over.
    """

    firsts: Tensor

    def __init__(self, schema: Schema, members: int, width: int, basis_std: Tensor, level_std: float) -> None:
        super().__init__()
        slots = list(itertools.accumulate((count + 1 for count in schema.level_counts), initial=0))
        self.n_codes = max(schema.level_counts, default=0) + 1
        self.register_buffer("firsts", torch.tensor(slots[:-1], dtype=torch.long), persistent=False)
        self.weight = nn.Parameter(
            normal(members, schema.n_numbers, width, len(basis_std), std=1) * basis_std
        )
        self.levels = nn.Parameter(normal(members, slots[-1], width, std=level_std))

    def forward(self, basis: Tensor, levels: Tensor, weight: Tensor) -> Tensor:
        """`basis` (columns, functions, rows), `levels` (rows, columns) -> (members, columns, width, rows).

        Both may have a leading members axis. `weight` is `self.weight`, or made from it.
        """
        if levels.ndim == 3:
            members = torch.arange(len(weight), device=levels.device)[:, None, None]
            return torch.cat([weight @ basis, self.levels[members, (levels + self.firsts).mT].mT], 1)
        cells = _for_all_members(weight, basis)
        if levels.shape[1]:
            cells = torch.cat([cells, self._embed_levels(levels)])
        return cells.permute(2, 0, 1, 3)

    def _embed_levels(self, levels: Tensor) -> Tensor:
        """(columns, width, members, rows)."""
        members, n_slots, width = self.levels.shape
        if self.n_codes > FEW_LEVELS:
            vectors = F.embedding((levels + self.firsts).T, self.levels.permute(1, 2, 0).flatten(1))
            return vectors.mT.unflatten(1, (width, members))
        codes = torch.arange(self.n_codes, device=levels.device)
        slots = (self.firsts[:, None] + codes).clamp(max=n_slots - 1)  # a column's spare codes never occur
        one_hot = (levels.T.contiguous()[:, None] == codes[:, None]).to(self.levels.dtype)
        return _for_all_members(self.levels[:, slots].mT, one_hot)


def _for_all_members(weight: Tensor, basis: Tensor) -> Tensor:
    """One wide product a column: (columns, width, members, rows), which flattens to rows with no copy."""
    members, _, width, _ = weight.shape
    return torch.bmm(weight.permute(1, 2, 0, 3).flatten(1, 2), basis).unflatten(1, (width, members))
