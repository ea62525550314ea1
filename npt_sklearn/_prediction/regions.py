"""Which training rows a prediction attends over, when there are more of them than `max_context`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .._progress import progress
from .._settings import Settings
from ..nn._layers import full_precision

CHUNK_ROWS = 16_384

#: From positions of stored rows to where they lie, a block at a time.
Locate = Callable[[Tensor], Iterator[Tensor]]


@dataclass(frozen=True)
class Partition:
    """A tree. A row goes to the part with the nearest centre, down to a region, which has no parts."""

    centres: Tensor | None = None
    parts: "tuple[Partition, ...]" = ()
    region: int = 0

    @classmethod
    def of(cls, rows: Tensor, locate: Locate, settings: Settings, regions: list[Tensor]) -> "Partition":
        """It adds the rows of each region to `regions`. With districts, the work is n log n."""
        constants = settings.constants
        n_regions = math.ceil(constants.region_overlap * len(rows) / settings.max_context)
        if len(rows) <= settings.max_context:
            return cls._leaf(rows, regions)
        if not 0 < constants.district_size < n_regions / 2:
            space = torch.cat(list(locate(rows)))
            centres = find_centres(
                space[_sample(len(rows), settings)], min(n_regions, 1024, len(rows)), settings
            )
            leaves = [cls._leaf(rows[own], regions) for own in regions_around(space, centres, settings)]
            return cls(centres, tuple(leaves))
        n_districts = min(math.ceil(n_regions / constants.district_size), constants.district_size)
        centres = find_centres(
            torch.cat(list(locate(rows[_sample(len(rows), settings)]))), n_districts, settings
        )
        districts = torch.cat([nearest_centre(block, centres) for block in locate(rows)])
        used, districts, sizes = districts.unique(return_inverse=True, return_counts=True)
        if len(used) == 1:  # all rows tie
            return cls._leaf(
                rows[random_region(districts == 0, settings.max_context, settings.seed)], regions
            )
        parts = progress(rows[districts.argsort(stable=True)].split(sizes.tolist()), "Dividing districts")
        return cls(centres[used], tuple(cls.of(own, locate, settings, regions) for own in parts))

    @classmethod
    def _leaf(cls, rows: Tensor, regions: list[Tensor]) -> "Partition":
        regions.append(rows)
        return cls(region=len(regions) - 1)

    def place(self, space: Tensor) -> Tensor:
        """(rows,): the region of each."""
        if self.centres is None:
            return torch.full((len(space),), self.region)
        nearest = nearest_centre(space, self.centres)
        if all(part.centres is None for part in self.parts):
            return nearest + self.parts[0].region
        regions = torch.empty_like(nearest)
        for number in nearest.unique().tolist():
            regions[nearest == number] = self.parts[number].place(space[nearest == number])
        return regions


def _sample(n_rows: int, settings: Settings) -> Tensor:
    order = torch.randperm(n_rows, generator=torch.Generator().manual_seed(settings.seed))
    return order[: settings.constants.kmeans_rows]


def random_region(preferred: Tensor, size: int, seed: int) -> Tensor:
    """A random subset, which takes other rows only when the `preferred` ones leave room."""
    order = torch.randperm(len(preferred), generator=torch.Generator().manual_seed(seed))
    return order[(~preferred[order]).argsort(stable=True)][:size].sort().values


def find_centres(sample: Tensor, n_centres: int, settings: Settings) -> Tensor:
    """A few steps of k-means.

    scikit-learn's moves a centre that has lost its rows, which would change the answers of saved models.
    """
    centres = sample[:n_centres]
    for _ in range(settings.constants.kmeans_steps):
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
        if (
            settings.constants.draws_in_full_cells
        ):  # in format 1 rounding picks, since their margins are all 0
            margins = margins.where(cells != number, -1 - draws)
        regions.append(margins.topk(settings.max_context, largest=False).indices.sort().values)
    return regions


def _distances(space: Tensor, centres: Tensor) -> Tensor:
    """Squared, less a term that is the same for all centres."""
    with full_precision(space):
        return torch.addmm(centres.square().sum(1), space, centres.T, alpha=-2)
