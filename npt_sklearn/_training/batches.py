"""Which rows make up each batch."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from .._networks.network import Network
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
    while True:
        # Rows without labels never outnumber the others, or a batch might have no label to learn from.
        pool = torch.cat([with_label, _shuffled(without, generator)[: len(with_label)]])
        pool = _shuffled(pool, generator)[: max(POOL_ROWS, batch_size)]
        if by_nearness:
            for batch in _neighbourhoods(network.locate(table.rows[pool]), batch_size, generator):
                yield pool[batch]
        else:
            yield from pool[: len(pool) // batch_size * batch_size].split(batch_size)


def _neighbourhoods(space: Tensor, batch_size: int, generator: torch.Generator | None) -> Iterator[Tensor]:
    """Batches of random rows, each with its nearest neighbours: as dense around a row as the whole table is.

    Neighbourhoods come in the order of their parts of `space`, so any stretch of a batch covers one area.
    """
    near = []
    for leaf in _split_space(space, generator):
        points = space[leaf]
        closeness = torch.addmm(-0.5 * points.square().sum(1), points, points.T)
        # Or of many rows that tie, the same few would be everyone's neighbours.
        draws = torch.rand(closeness.shape, generator=generator, device=space.device, dtype=space.dtype)
        closeness.addcmul_(draws, TIE * (1 + closeness.diagonal().abs()[:, None]))
        near.append(leaf[closeness.fill_diagonal_(math.inf).topk(NEIGHBOURHOOD).indices])
    groups, per_batch = torch.cat(near), math.ceil(batch_size / NEIGHBOURHOOD)
    for _ in range(math.ceil(POOL_STEPS * per_batch / len(groups))):
        order = torch.randperm(len(groups), generator=generator, device=space.device)
        for batch in order[: len(groups) // per_batch * per_batch].split(per_batch):
            yield groups[batch.sort().values].flatten()[:batch_size]


def _split_space(space: Tensor, generator: torch.Generator | None) -> list[Tensor]:
    """Halve the rows again and again along a direction of large spread, so that searching a part is cheap."""
    parts = [torch.arange(len(space), device=space.device)]
    while len(parts[0]) > SEARCH_ROWS:
        halves: list[Tensor] = []
        for part in parts:
            points = space[part] - space[part].mean(0)
            mixture = torch.randn(len(part), generator=generator, device=space.device, dtype=space.dtype)
            halves += part[(points @ (mixture @ points)).argsort()].chunk(2)
        parts = halves
    return parts


def _shuffled(index: Tensor, generator: torch.Generator | None) -> Tensor:
    return index[torch.randperm(len(index), generator=generator, device=index.device)]
