"""The fixed functions through which a number enters the compact network."""

import math

import torch
from torch import Tensor, nn

from ..nn._layers import normal
from .layers import member_positions

FREQUENCIES = (0.1, 0.17, 0.3, 0.5, 0.85, 1.4, 2.4, 4.0)
N_RAMPS = 24
ROWS_PER_LEVEL = 8
MAX_IMBALANCE = 3  # the commonest level over the rarest. A measurement has thin tails, and is left smooth
LEVEL_STD = 0.3
GLANCE_ROWS = 1_000  # enough to rule out most columns
HIDDEN, VALUE, RANK, SHOWN = range(4)  # the inputs
WAVES = slice(3, 3 + 2 * len(FREQUENCIES))
RAMPS = slice(WAVES.stop, WAVES.stop + N_RAMPS)


class NumberBasis(nn.Module):
    """A mask bit, the value, the rank, waves of the value and ramps of the rank.

    Each is a linear map of the inputs, which a wave then passes through a sine and a ramp through a clamp.
    They are computed once for all members. `gain` dims the finer ones, by another amount for each member.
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
        """Where a few values are about equally common, as in an experiment, give each its own weights.

        Its ramps then lead from each value to the next, so one in between still gets a blend of the two.
        """
        for column, ranks in enumerate(numbers[..., 2].T):
            if len(ranks[:GLANCE_ROWS].nan_to_num().unique()) > N_RAMPS:
                continue
            levels, counts = ranks[~ranks.isnan()].unique(return_counts=True)
            if 2 < len(levels) < N_RAMPS and counts.min() >= max(
                ROWS_PER_LEVEL, counts.max() / MAX_IMBALANCE
            ):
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
        hidden = z.isnan()
        basis = self.mixing @ torch.stack([hidden, value, rank, ~hidden], -2).nan_to_num_()
        basis[..., WAVES, :].sin_()
        basis[..., RAMPS, :].clamp_(-0.5, 0.5)
        return basis

    def weigh(self, weight: Tensor) -> Tensor:
        """The weight of each function. That of a step is the difference between its two levels' weights."""
        return weight * self.gain - weight.roll(1, -1) * self.is_step
