"""From cells to vectors and back, with a map of its own for each column and no loop over columns."""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._frozen import FREQUENCIES, N_RAMPS
from ..nn._layers import normal
from .rows import Schema

MAX_ONE_HOT_LEVELS = 64  # up to here, a product with one-hot rows is faster than looking levels up
ROWS_PER_LEVEL = 8
MAX_IMBALANCE = 3  # the commonest level's rows over the rarest's. Beyond it, a number stays smooth
LEVEL_STD = 0.3
HIDDEN, VALUE, RANK, SHOWN = range(4)  # the inputs
WAVES = slice(3, 3 + 2 * len(FREQUENCIES))
RAMPS = slice(WAVES.stop, WAVES.stop + N_RAMPS)


class NumberBasis(nn.Module):
    """A mask bit, the value, the rank, waves of the value and ramps of the rank.

    Each is a linear map of the inputs, which a wave then passes through a sine and a ramp through a clamp.
    They are computed once for all members. `gain` damps the finer ones, differently for each member.
    """

    mixing: Tensor  # (columns, functions, inputs)
    gain: Tensor  # (members, columns, 1, functions)
    is_step: Tensor  # (columns, 1, functions): 1 for a ramp that leads from one level to the next

    def __init__(self, members: int, n_columns: int) -> None:
        super().__init__()
        frequencies, mixing = torch.tensor(FREQUENCIES).repeat(2), torch.zeros(RAMPS.stop, 4)
        mixing[0, HIDDEN], mixing[1, VALUE], mixing[2, RANK] = 1, 1, 3.5
        mixing[WAVES, VALUE] = 2 * math.pi * frequencies
        mixing[WAVES, SHOWN][: len(FREQUENCIES)] = math.pi / 2  # cosines
        mixing[RAMPS, RANK], mixing[RAMPS, SHOWN] = N_RAMPS, (N_RAMPS - 1) / 2 - torch.arange(N_RAMPS)

        detail, gain = member_positions(members)[:, None], torch.ones(members, RAMPS.stop)
        gain[:, WAVES] = torch.exp(-0.5 * (frequencies / (0.1 * 20**detail)) ** 2)
        gain[:, RAMPS] = 0.7 * detail
        self.register_buffer("mixing", mixing.repeat(n_columns, 1, 1))
        self.register_buffer("gain", gain[:, None, None].repeat(1, n_columns, 1, 1))
        self.register_buffer("is_step", torch.zeros(n_columns, 1, RAMPS.stop))
        self.initial_std = torch.tensor([0.0, 0.2, 0.2] + [0.1] * len(frequencies) + [0.0] * N_RAMPS)

    @torch.no_grad()
    def find_levels(self, numbers: Tensor, weight: Tensor) -> None:
        """Give each level of a factor its own weights.

        Its ramps then lead from each level to the next, so a value in between still gets a blend of the two.
        """
        for column, levels in find_factors(numbers).items():
            self._make_steps(column, levels)
            weight[:, column, :, RAMPS] = normal(len(weight), weight.shape[2], N_RAMPS, std=LEVEL_STD)

    def _make_steps(self, column: int, levels: Tensor) -> None:
        """Ramp k rises from level k - 1 to level k. The first is always up, and the last always down."""
        ramps, gaps, n_levels = self.mixing[column, RAMPS].zero_(), levels.diff(), len(levels)
        ramps[1:n_levels, RANK], ramps[1:n_levels, SHOWN] = 1 / gaps, -0.5 - levels[:-1] / gaps
        ramps[0, SHOWN], ramps[n_levels, SHOWN] = 0.5, -0.5
        self.gain[:, column, 0, RAMPS] = (torch.arange(N_RAMPS) < n_levels).float()
        self.is_step[column, 0, RAMPS][1 : n_levels + 1] = 1

    def forward(self, numbers: Tensor) -> Tensor:
        """(rows, columns, 3) -> (columns, functions, rows). All but the mask bit are 0 for a hidden cell."""
        z, value, rank = numbers.movedim(-3, -1).unbind(-2)
        hidden = z.isnan().to(z.dtype)
        basis = self.mixing @ torch.stack([hidden, value, rank, 1 - hidden], -2).nan_to_num_()
        plain, waves, ramps = basis.split([WAVES.start, 2 * len(FREQUENCIES), N_RAMPS], -2)
        return torch.cat([plain, waves.sin(), ramps.clamp(-0.5, 0.5)], -2)

    def weigh(self, weight: Tensor) -> Tensor:
        """The weight of each function. That of a step is the difference between its two levels' weights."""
        last = weight.ndim - 1  # Older versions of onnxscript mistranslate a roll along the dimension -1.
        return weight * self.gain - weight.roll(1, last) * self.is_step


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
        draws = normal(members, schema.n_numbers, width, len(basis_std), std=1)
        self.weight = nn.Parameter(draws * basis_std)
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
        if self.n_codes > MAX_ONE_HOT_LEVELS:
            vectors = F.embedding((levels + self.firsts).T, self.levels.permute(1, 2, 0).flatten(1))
            return vectors.mT.unflatten(1, (width, members))
        codes = torch.arange(self.n_codes, device=levels.device)
        slots = (self.firsts[:, None] + codes).clamp(max=n_slots - 1)  # a column's spare codes never occur
        one_hot = (levels.T.contiguous()[:, None] == codes[:, None]).to(self.levels.dtype)
        return _for_all_members(self.levels[:, slots].mT, one_hot)


def find_factors(numbers: Tensor) -> dict[int, Tensor]:
    """The numbers with a few values that are about equally common, as in an experiment, and their ranks."""
    factors = {}
    for column, ranks in enumerate(numbers[..., 2].T):
        if len(ranks[: N_RAMPS**2].nan_to_num().unique()) > N_RAMPS:  # a quick look rules out most columns
            continue
        levels, counts = ranks[~ranks.isnan()].unique(return_counts=True)
        if 2 < len(levels) < N_RAMPS and counts.min() >= max(ROWS_PER_LEVEL, counts.max() / MAX_IMBALANCE):
            factors[column] = levels
    return factors


def member_positions(members: int) -> Tensor:
    """A position for each member, evenly spaced from 0 to 1."""
    # Once some libraries are loaded, `linspace` no longer follows the default device by itself.
    return (
        torch.linspace(0, 1, members, device=torch.get_default_device())
        if members > 1
        else torch.tensor([0.5])
    )


def _for_all_members(weight: Tensor, basis: Tensor) -> Tensor:
    """One wide product a column: (columns, width, members, rows), which flattens to rows with no copy."""
    members, _, width, _ = weight.shape
    return torch.bmm(weight.permute(1, 2, 0, 3).flatten(1, 2), basis).unflatten(1, (width, members))
