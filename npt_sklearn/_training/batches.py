"""Which rows make up each batch."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from .._networks.network import Network
from ..nn._layers import full_precision
from .table import TrainingTable

POOL_ROWS = 8_192
POOL_STEPS = 50
SEARCH_ROWS = 512
NEIGHBOURHOOD = 6
TIE = 1e-5
DENSE_ROWS = 500  # for each column. With fewer, near rows are not so near as to make up for a narrower sample


def draw_batches(
    table: TrainingTable, network: Network, batch_size: int, generator: torch.Generator | None
) -> Iterator[Tensor]:
    """Endless batches of row indices, drawn from a bounded pool that is renewed now and then."""
    with_label = table.trainable.nonzero()[:, 0]
    with_label = with_label.repeat_interleave(table.boosts[with_label].long())
    without = table.rows.lacks_label.nonzero()[:, 0]
    batch_size = min(batch_size, len(with_label) + min(len(with_label), len(without)))
    dense = (
        len(with_label) > DENSE_ROWS * max(network.schema.n_columns + network.schema.n_readings, 1)
        and batch_size > NEIGHBOURHOOD
    )
    # An imputer's neighbours would be picked by the very cells that it has to restore.
    by_nearness = dense and network.attends_locally and network.schema.n_outputs > 0
    n_steps = POOL_STEPS // 2 if len(with_label) > 8 * POOL_ROWS else POOL_STEPS  # fresh rows are plenty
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
    """Batches of random rows, each with its nearest neighbours: as dense around a row as the whole table is.

    Neighbourhoods come in the order of their parts of `space`, so any stretch of a batch covers one area.
    """
    leaves = _split_space(space, generator)
    points = space[leaves]
    with full_precision(points):
        closeness = torch.baddbmm(-0.5 * points.square().sum(2)[:, None], points, points.mT)
    own = closeness.diagonal(dim1=1, dim2=2)
    # Or of many rows that tie, the same few would be everyone's neighbours.
    draws = torch.rand(closeness.shape[1:], generator=generator, device=space.device, dtype=space.dtype)
    closeness.addcmul_(draws, TIE * (1 + own.abs()[..., None]))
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
    """(parts, rows): halved again and again along a direction of large spread, so that a search is cheap.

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
