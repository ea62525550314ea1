"""Which training rows a prediction attends over, when there are more of them than `max_context`."""

import math

import torch
from torch import Tensor

from .._networks.network import Network
from .._settings import Settings
from ..nn._layers import full_precision

CHUNK_ROWS = 16_384


def rows_kept(network: Network, n_rows: int, size: int) -> int:
    """About how many rows all regions hold together."""
    divided = network.attends_locally and n_rows > size
    return network.size.constants.region_overlap * n_rows if divided else min(n_rows, size)


def random_region(preferred: Tensor, size: int, seed: int) -> Tensor:
    """A random subset, which takes other rows only when the `preferred` ones leave room."""
    order = torch.randperm(len(preferred), generator=torch.Generator().manual_seed(seed))
    return order[(~preferred[order]).argsort(stable=True)][:size].sort().values


def find_centres(space: Tensor, settings: Settings) -> Tensor:
    """Centres of overlapping regions of `max_context` rows, by a few steps of k-means on a sample.

    scikit-learn's moves a centre that has lost its rows, which would change the answers of saved models.
    """
    constants = settings.constants
    n_centres = min(math.ceil(constants.region_overlap * len(space) / settings.max_context), 1024, len(space))
    order = torch.randperm(len(space), generator=torch.Generator().manual_seed(settings.seed))
    sample = space[order[: constants.kmeans_rows]]
    centres = sample[:n_centres]
    for _ in range(constants.kmeans_steps):
        nearest = nearest_centre(sample, centres)
        counts = torch.bincount(nearest, minlength=n_centres)[:, None]
        means = torch.zeros_like(centres).index_add_(0, nearest, sample) / counts
        centres = means.where(counts > 0, centres)
    return centres


def nearest_centre(space: Tensor, centres: Tensor) -> Tensor:
    return torch.cat([_distances(part, centres).argmin(1) for part in space.split(CHUNK_ROWS)])


def regions_around(space: Tensor, centres: Tensor, settings: Settings) -> list[Tensor]:
    """For each centre, the rows of its cell, or a random few if they are too many, and the nearest others."""
    closest = [_distances(part, centres).min(1) for part in space.split(CHUNK_ROWS)]
    distances, cells = (torch.cat(parts) for parts in zip(*closest, strict=True))
    draws = torch.rand(
        len(space), generator=torch.Generator().manual_seed(settings.seed), dtype=torch.float32
    )
    regions = []
    for number, centre in enumerate(centres):
        margins = _distances(space, centre[None])[:, 0] - distances
        if settings.constants.draws_in_full_cells:  # or else rounding picks, since all their margins are 0
            margins = margins.where(cells != number, -1 - draws)
        regions.append(margins.topk(settings.max_context, largest=False).indices.sort().values)
    return regions


def _distances(space: Tensor, centres: Tensor) -> Tensor:
    """Squared, less a term that is the same for all centres."""
    with full_precision(space):
        return torch.addmm(centres.square().sum(1), space, centres.T, alpha=-2)
