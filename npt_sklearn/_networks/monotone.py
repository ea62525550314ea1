"""The effect of the columns that `monotonic_cst` constrains.

Waves, votes, solved weights and the borders of regions could each break monotonicity, so these columns reach
none of them. They reach only this small network, in which every weight on their way is positive. The rest of
the row sets its gains and offsets, and so can change the effect's size and shape, but never its direction.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._frozen import MONOTONE_UNITS, N_RAMPS
from ..nn._layers import Linear, full_precision, normal
from .network import Size
from .rows import Schema


class MonotoneEffect(nn.Module):
    """A unit takes the sum, the greatest or the least of a rising curve of each column, and bends that."""

    positions: Tensor  # (constrained,): among the numbers
    directions: Tensor  # (constrained,): 1 or -1
    mean_label: Tensor  # (outputs,)

    def __init__(self, schema: Schema, width: int, size: Size) -> None:
        super().__init__()
        positions, directions = zip(*schema.constraints, strict=True)
        self.schema, self.rate = schema, size.constants.scale_rate
        self.register_buffer("positions", torch.tensor(positions), persistent=False)
        self.register_buffer("directions", torch.tensor(directions), persistent=False)
        self.register_buffer("mean_label", torch.zeros(schema.n_outputs))
        n_effects = schema.target.n_columns
        self.sizes = [len(positions), len(positions), MONOTONE_UNITS, 2 * MONOTONE_UNITS * n_effects]
        shape = size.members, len(positions), N_RAMPS + 2, MONOTONE_UNITS
        self.slopes = nn.Parameter(normal(*shape, std=2 / self.rate))
        self.state_head = Linear(size.members, width, sum(self.sizes), gain=0.1)

    def forward(self, h: Tensor, numbers: Tensor) -> Tensor:
        """(members, rows, outputs), before the link. `h` is each row's state, made of its other columns."""
        with full_precision(h):
            gains, of_gaps, offsets, bends = self.state_head(h.to(self.slopes.dtype)).split(self.sizes, -1)
            ramps, is_gap = self._ramps(numbers)
            curves = ramps @ F.softplus(self.rate * self.slopes) / (N_RAMPS * len(self.positions) ** 0.5)
            first, second, *others = (curves * F.softplus(gains).mT[..., None]).chunk(4, -1)
            joined = torch.cat([first.amax(1), second.amin(1), *(each.sum(1) for each in others)], -1)
            # Less its value at the middle of every column, which the rest of the network can learn.
            convex = F.softplus(offsets + joined) - F.softplus(offsets)
            concave = F.softplus(-offsets) - F.softplus(-offsets - joined)
            units = torch.cat([convex, concave], -1)[..., None, :]
            weights = F.softplus(bends).unflatten(-1, (-1, 2 * MONOTONE_UNITS))
            effects = (weights * units).sum(-1) / MONOTONE_UNITS
            effects = effects + (of_gaps * is_gap).sum(-1, keepdim=True)
        return self.schema.target.effect_scores(effects)

    def _ramps(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """(constrained, rows, functions), which all rise in the column's direction; and the gaps."""
        cells = numbers.index_select(-2, self.positions)
        z, value, rank = (cells * self.directions[:, None]).movedim(-2, -3).split(1, -1)
        middles = torch.arange(N_RAMPS, device=numbers.device) - (N_RAMPS - 1) / 2
        ramps = torch.cat([z, value, (N_RAMPS * rank - middles).clamp(-0.5, 0.5)], -1)
        return ramps.nan_to_num(), cells[..., 0].isnan()

    def values(self, labels: Tensor, effects: Tensor) -> Tensor:
        """What other rows read of these labels: their values as they would be without these effects."""
        return self.schema.target.values_without(labels, effects, self.mean_label)
