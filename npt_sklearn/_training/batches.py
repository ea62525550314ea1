"""Which rows make up each batch."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..nn._network import Network
from .table import TrainingTable
from .._x import X

POOL_ROWS = 16_384
POOL_STEPS = 50
SEARCH_ROWS = 2_048


def draw_batches(
    table: TrainingTable, network: Network, batch_size: int, generator: torch.Generator | None
) -> Iterator[Tensor]:
    """Endless batches of row indices, drawn from a bounded pool that is renewed now and then."""
    labelled = table.rows.labelled | (not network.schema.n_outputs)
    with_label, without = labelled.nonzero()[:, 0], (~labelled).nonzero()[:, 0]
    while True:
        # Rows without labels never outnumber the others, or a batch might have no label to learn from.
        pool = torch.cat([with_label, _shuffled(without, generator)[: len(with_label)]])
        pool = _shuffled(pool, generator)[: max(POOL_ROWS, batch_size)]
        if network.attends_locally and X.group > 1 and X.group <= batch_size <= 0.9 * len(pool):
            yield from (pool[batch] for batch in _neighbourhoods(network.locate(table.rows[pool]), batch_size, generator))
        else:
            yield from pool[: len(pool) // batch_size * batch_size].split(batch_size)


def _neighbourhoods(space: Tensor, batch_size: int, generator: torch.Generator | None) -> Iterator[Tensor]:
    """Batches made of random rows, each followed by its nearest neighbours in `space`."""
    leaves = _split_space(space, generator)
    near = []
    for leaf in leaves:
        points = space[leaf]
        closeness = torch.addmm(-0.5 * points.square().sum(1), points, points.T)
        near.append(leaf[closeness.fill_diagonal_(math.inf).topk(X.group).indices])
    groups, per_batch = torch.cat(near), math.ceil(batch_size / X.group)
    for _ in range(math.ceil(POOL_STEPS * per_batch / len(groups))):
        for batch in _shuffled(groups, generator)[: len(groups) // per_batch * per_batch].split(per_batch):
            yield batch.flatten()[:batch_size]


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
