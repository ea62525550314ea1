"""Which stored rows a prediction attends over, when there are more of them than `max_context`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .._frozen import MAX_CENTRES
from .._progress import progress
from .._saved import saved
from .._settings import Settings
from .._table.stored import StoredTable, random_subset
from ..nn._layers import full_precision
from .stored_keys import StoredKeys

DISTANCE_ROWS = 16_384  # rows whose distances to all centres are computed at once

#: From positions of stored rows to their coordinates, a block at a time.
Locate = Callable[[Tensor], Iterator[Tensor]]


@saved
@dataclass(frozen=True, eq=False)
class Regions:
    """Overlapping sets of stored rows, and the tree that leads a new row to one of them."""

    rows: list[Tensor]  # for each region, positions in the stored table
    partition: "Partition"
    max_context: int
    is_float64: bool  # another precision would round some rows into other regions
    #: In a table of series, the last regions are for rows that are not later than all the stored ones. Such a
    #: region has only rows from before its cut, and one more cut follows the latest row.
    cuts: tuple[int, ...] = ()

    @classmethod
    def divide(cls, keys: StoredKeys, table: StoredTable, settings: Settings) -> "Regions":
        network = keys.network

        def locate(stored: Tensor) -> Iterator[Tensor]:
            return map(keys.of, progress(stored.split(network.schema.rows_per_block), "Dividing the context"))

        if network.attends_locally:
            regions = cls._around(table.informative, locate, settings, network.dtype)
        else:
            regions = cls._one(table.informative, settings, network.dtype)
        return regions if table.rows.dates is None else regions._with_cuts(table, settings.region_rows)

    def _with_cuts(self, table: StoredTable, size: int) -> "Regions":
        """The cuts lie ever further apart towards the past. No label has a say in them, or in their rows."""
        index = table.informative.nonzero()[:, 0]
        periods, order = table.rows.tensors["dates"][index, 0].sort(stable=True)
        distinct = periods.unique().tolist()
        places = {len(distinct) - 4**k for k in range(16)} | {len(distinct) * k // 8 for k in (0, 1, 2, 4, 6)}
        cuts = [distinct[place] for place in sorted(places) if place >= 0]
        # The first region has no row to read, and holds one only so that it is not empty.
        ends = torch.searchsorted(periods, torch.tensor(cuts)).clamp(min=1).tolist()
        earlier = [index[order[max(end - size, 0) : end]].sort().values for end in ends]
        return replace(self, rows=self.rows + earlier, cuts=(*cuts, distinct[-1] + 1))

    @property
    def n_usual(self) -> int:
        """The regions that come before those with a cut."""
        return len(self.rows) - len(self.cuts[1:])

    def of_period(self, periods: Tensor) -> Tensor:
        """The region of each of these rows that needs one with a cut, and -1 for a later row."""
        n_passed = (periods[:, None] >= periods.new_tensor(self.cuts)).sum(1).clamp(min=1)
        return (self.n_usual + n_passed - 1).where(n_passed < len(self.cuts), -1)

    @classmethod
    def of_points(cls, points: Tensor, useful: Tensor, settings: Settings) -> "Regions":
        return cls._around(useful, lambda index: iter([points[index]]), settings, points.dtype)

    @classmethod
    def _around(cls, useful: Tensor, locate: Locate, settings: Settings, dtype: torch.dtype) -> "Regions":
        sized = replace(settings, max_context=settings.region_rows)
        if useful.sum() <= sized.max_context:
            return replace(cls._one(useful, sized, dtype), max_context=settings.max_context)
        rows: list[Tensor] = []
        partition = Partition.of(useful.nonzero()[:, 0], locate, sized, rows)
        return cls(rows, partition, settings.max_context, dtype == torch.float64)

    @classmethod
    def _one(cls, useful: Tensor, settings: Settings, dtype: torch.dtype) -> "Regions":
        rows = random_subset(useful, settings.max_context, settings.seed)
        return cls([rows], Partition(), settings.max_context, dtype == torch.float64)

    def check_saved(self, n_rows: int) -> None:
        rows = torch.cat(self.rows)
        if self.partition.n_regions != self.n_usual or rows.min() < 0 or rows.max() >= n_rows:
            raise ValueError("Its regions do not match its rows.")

    def suit(self, max_context: int, dtype: torch.dtype) -> bool:
        return (self.max_context, self.is_float64) == (max_context, dtype == torch.float64)


@saved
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
            return cls.leaf(rows, regions)
        order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(settings.seed))
        sample = order[: constants.kmeans_rows]
        if not 0 < constants.district_size < n_regions / 2:
            space = torch.cat(list(locate(rows)))
            centres = _find_centres(space[sample], min(n_regions, MAX_CENTRES, len(rows)), settings)
            leaves = [cls.leaf(rows[own], regions) for own in _regions_around(space, centres, settings)]
            return cls(centres, tuple(leaves))
        n_districts = min(math.ceil(n_regions / constants.district_size), constants.district_size)
        centres = _find_centres(torch.cat(list(locate(rows[sample]))), n_districts, settings)
        districts = torch.cat([_nearest_centre(block, centres) for block in locate(rows)])
        used, districts, sizes = districts.unique(return_inverse=True, return_counts=True)
        if len(used) == 1:  # all rows tie
            return cls.leaf(rows[random_subset(districts == 0, settings.max_context, settings.seed)], regions)
        parts = progress(rows[districts.argsort(stable=True)].split(sizes.tolist()), "Dividing districts")
        return cls(centres[used], tuple(cls.of(own, locate, settings, regions) for own in parts))

    @classmethod
    def leaf(cls, rows: Tensor, regions: list[Tensor]) -> "Partition":
        regions.append(rows)
        return cls(region=len(regions) - 1)

    @property
    def n_regions(self) -> int:
        return sum(part.n_regions for part in self.parts) or 1

    def place(self, space: Tensor) -> Tensor:
        """(rows,): the region of each."""
        if self.centres is None:
            return torch.full((len(space),), self.region)
        nearest = _nearest_centre(space, self.centres)
        if all(part.centres is None for part in self.parts):
            return nearest + self.parts[0].region
        regions = torch.empty_like(nearest)
        for number in nearest.unique().tolist():
            regions[nearest == number] = self.parts[number].place(space[nearest == number])
        return regions


def by_region(places: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each region that some row is placed in, and the positions of those rows, in their order."""
    order = np.argsort(places, kind="stable")
    for slots in np.split(order, np.diff(places[order]).nonzero()[0] + 1) if len(order) else ():
        yield int(places[slots[0]]), slots


def _find_centres(sample: Tensor, n_centres: int, settings: Settings) -> Tensor:
    """A few steps of k-means.

    scikit-learn's moves a centre that has lost its rows, which would change the answers of saved models.
    """
    centres = sample[:n_centres]
    for _ in range(settings.constants.kmeans_steps):
        nearest = _nearest_centre(sample, centres)
        counts = torch.bincount(nearest, minlength=n_centres)[:, None]
        means = torch.zeros_like(centres).index_add_(0, nearest, sample) / counts
        centres = means.where(counts > 0, centres)
    return centres


def _nearest_centre(space: Tensor, centres: Tensor) -> Tensor:
    return torch.cat([_distances(part, centres).argmin(1) for part in space.split(DISTANCE_ROWS)])


def _regions_around(space: Tensor, centres: Tensor, settings: Settings) -> list[Tensor]:
    """For each centre, the rows of its cell, or a random few if they are too many, and the nearest others."""
    closest = [_distances(part, centres).min(1) for part in space.split(DISTANCE_ROWS)]
    distances, cells = (torch.cat(parts) for parts in zip(*closest, strict=True))
    generator = torch.Generator().manual_seed(settings.seed)
    draws = torch.rand(len(space), generator=generator, dtype=torch.float32)
    regions = []
    for number, centre in enumerate(centres):
        margins = _distances(space, centre[None])[:, 0] - distances
        # The cell's own rows all have a margin of 0. In format 1, rounding decides which of them are kept.
        if settings.constants.draws_in_full_cells:
            margins = margins.where(cells != number, -1 - draws)
        regions.append(margins.topk(settings.max_context, largest=False).indices.sort().values)
    return regions


def _distances(space: Tensor, centres: Tensor) -> Tensor:
    """Squared, less a term that is the same for all centres."""
    with full_precision(space):
        return torch.addmm(centres.square().sum(1), space, centres.T, alpha=-2)
