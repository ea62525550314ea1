"""The table that training draws from, and which of its rows make up each batch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .._hardware import Hardware, moved_tensors
from .._networks.network import Network
from .._networks.rows import Rows, Schema
from .._settings import Settings
from .._table.split import Split, informative
from ..nn._layers import full_precision

CATCH_UP = 3  # in the closing steps, the rows that were held out count this many times
POOL_ROWS = 8_192
POOL_STEPS = 50
SEARCH_ROWS = 512
NEIGHBOURHOOD = 6
TIE_BREAK = 1e-5
DENSE_ROWS = 500  # rows for each column. With fewer, random batches do better than batches of near rows


@dataclass(frozen=True)
class TrainingTable:
    """The encoded rows on the device, with what each member may see of them."""

    rows: Rows
    weights: Tensor  # (rows,)
    groups: Tensor  # (rows,): a row sees no label of its own group
    held_out: Tensor  # (members, rows): True where a member neither trains on a row nor attends to it
    oversampling: Tensor  # (rows,): a row is drawn this many times as often, with that much less weight
    class_factors: Tensor | None = None  # (classes,): for logit adjustment, if any class is rare

    @classmethod
    def of(
        cls, rows: Rows, weights: Tensor, split: Split, settings: Settings, schema: Schema
    ) -> "TrainingTable":
        held_out = split.held_out(rows, settings.n_estimators, schema.is_cross_fitted)
        if settings.p_target < 1:
            split.check_groups(held_out)
        oversampling, class_factors = schema.target.balance(rows.labels, weights)
        groups, held = torch.from_numpy(split.barred_groups(rows)), torch.from_numpy(held_out)
        return cls(rows, weights, groups, held, oversampling, class_factors)

    def __len__(self) -> int:
        return len(self.rows)

    def to(self, hardware: Hardware) -> "TrainingTable":
        tensors = moved_tensors(self, hardware.device, hardware.dtype)
        return replace(self, rows=self.rows.to(hardware.device, hardware.dtype), **tensors)

    def with_held_out_rows(self) -> "TrainingTable":
        factors = 1 + (CATCH_UP - 1) * self.held_out[0]
        weights, oversampling = self.weights * factors, self.oversampling * factors
        none = torch.zeros_like(self.held_out)
        return replace(self, held_out=none, weights=weights, oversampling=oversampling)

    @property
    def trainable(self) -> Tensor:
        """(rows,): the informative rows that at least one member trains on."""
        return informative(self.rows, self.weights) & ~self.held_out.all(0)

    def weights_of(self, index: Tensor) -> Tensor:
        """(members, rows): the weights of these rows, and 0 for a member that holds one out."""
        return self.weights[index] * ~self.held_out[:, index]


def draw_batches(
    table: TrainingTable, network: Network, batch_size: int, generator: torch.Generator | None
) -> Iterator[Tensor]:
    """Endless batches of row indices, drawn from a bounded pool that is renewed now and then."""
    with_label = table.trainable.nonzero()[:, 0]
    with_label = with_label.repeat_interleave(table.oversampling[with_label].long())
    without = table.rows.lacks_label.nonzero()[:, 0]
    batch_size = min(batch_size, len(with_label) + min(len(with_label), len(without)))
    n_inputs = max(network.schema.n_columns + network.schema.n_target_encodings, 1)
    dense = len(with_label) > DENSE_ROWS * n_inputs and batch_size > NEIGHBOURHOOD
    # Not for an imputer: its neighbours would be picked by the cells that it has to restore, a leak.
    by_nearness = dense and network.attends_locally and network.schema.n_outputs > 0
    is_large = len(with_label) > 8 * POOL_ROWS
    n_steps = POOL_STEPS // 2 if is_large else POOL_STEPS  # a large table renews its pool sooner
    while True:
        # Rows without labels never outnumber the others, or a batch might have no label to learn from.
        pool = torch.cat([with_label, _shuffled(without, generator)[: len(with_label)]])
        pool = _shuffled(pool, generator)[: max(POOL_ROWS, batch_size)]
        if by_nearness:
            for batch in _neighbourhoods(network.locate(table.rows[pool]), batch_size, generator, n_steps):
                yield pool[batch]
        else:
            yield from pool[: len(pool) // batch_size * batch_size].split(batch_size)


def _neighbourhoods(
    space: Tensor, batch_size: int, generator: torch.Generator | None, n_steps: int = POOL_STEPS
) -> Iterator[Tensor]:
    """Batches of random rows with their nearest neighbours, so a row finds near rows as it will later.

    Neighbourhoods come in the order of their parts of `space`, so any stretch of a batch covers one area.
    """
    leaves = _split_space(space, generator)
    points = space[leaves]
    with full_precision(points):
        closeness = torch.baddbmm(-0.5 * points.square().sum(2)[:, None], points, points.mT)
    own = closeness.diagonal(dim1=1, dim2=2)
    # Ties are broken at random. Otherwise the same few rows would be the neighbours of all that tie.
    draws = torch.rand(closeness.shape[1:], generator=generator, device=space.device, dtype=space.dtype)
    closeness.addcmul_(draws, TIE_BREAK * (1 + own.abs()[..., None]))
    own.fill_(math.inf)
    nearest = closeness.topk(NEIGHBOURHOOD).indices
    groups = leaves.gather(1, nearest.flatten(1)).view(-1, NEIGHBOURHOOD)
    per_batch = math.ceil(batch_size / NEIGHBOURHOOD)
    per_pass = len(groups) // per_batch
    for first_step in range(0, n_steps, per_pass):
        order = torch.randperm(len(groups), generator=generator, device=space.device)
        batches = order[: per_pass * per_batch].view(per_pass, -1)[: n_steps - first_step]
        yield from groups[batches.sort().values].flatten(1)[:, :batch_size]


def _split_space(space: Tensor, generator: torch.Generator | None) -> Tensor:
    """(parts, rows): halved again and again along a direction of high variance, so that a search is cheap.

    A few rows are left over, so that all parts have one size.
    """
    n_parts = 2 ** max(math.ceil(math.log2(len(space) / SEARCH_ROWS)), 0)
    parts = torch.arange(len(space) // n_parts * n_parts, device=space.device)[None]
    while len(parts) < n_parts:
        points = space[parts] - space[parts].mean(1, keepdim=True)
        mixture = torch.randn(*parts.shape, 1, generator=generator, device=space.device, dtype=space.dtype)
        order = (points @ (points.mT @ mixture))[..., 0].argsort(1)
        parts = parts.gather(1, order).view(2 * len(parts), -1)
    return parts


def _shuffled(index: Tensor, generator: torch.Generator | None) -> Tensor:
    return index[torch.randperm(len(index), generator=generator, device=index.device)]
