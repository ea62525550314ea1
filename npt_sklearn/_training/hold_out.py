"""Which rows each member holds out."""

from typing import NamedTuple

import numpy as np

ROWS_COUNTED = (5_000, 20_000)  # beyond the first, a quarter of the rows count: more would only cost time
RARE_ROWS = 50  # of the rarest class, for which more rows count


class SplitPlan(NamedTuple):
    fraction: float
    split: str
    seed: int


def hold_out(
    classes: np.ndarray, groups: np.ndarray | None, plan: SplitPlan, members: int | None
) -> np.ndarray:
    """(members, rows): each member's validation rows. `classes` are codes, all 0 without classification.

    Units, which are rows or whole groups, are put in a ring, and each member takes the next stretch of it.
    Without `members` there is one stretch for all to share, which is longer.
    """
    units = np.arange(len(classes)) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units, rarest = units.max() + 1, np.unique(classes, return_counts=True)[1].min()
    counted = np.clip(len(classes) / (4 if members else 1), *ROWS_COUNTED)
    share = min(plan.fraction, max(plan.fraction * counted / len(classes), RARE_ROWS / rarest))
    at_least = 1 if groups is not None and share > 0 else 0
    n_held = min(max(round(share * n_units), at_least), n_units - 1)

    if plan.split == "last":
        ring, starts = _latest_first(units), np.zeros(members or 1, dtype=int)
    else:
        rng = np.random.default_rng(plan.seed)
        ring = _stratified_order(classes[np.unique(units, return_index=True)[1]], rng)
        starts = np.arange(members or 1) * n_held
    places_past_start = (np.argsort(ring) - starts[:, None]) % n_units
    held = (places_past_start < n_held)[:, units]

    held[:, (np.bincount(units) > len(units) / 2)[units]] = False  # it would leave too little to train on
    for member_held in held:  # a member must meet every class, however small
        unmet = np.bincount(classes[~member_held], minlength=classes.max() + 1) == 0
        member_held[np.isin(units, units[unmet[classes]])] = False
    return held


def _latest_first(units: np.ndarray) -> np.ndarray:
    last_row = np.zeros(units.max() + 1, dtype=int)
    np.maximum.at(last_row, units, np.arange(len(units)))
    return np.argsort(-last_row)


def _stratified_order(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order in which each class is spread evenly, so that any stretch has the table's mix."""
    by_class = np.lexsort((rng.random(len(classes)), classes))
    counts, sorted_classes = np.bincount(classes), classes[by_class]
    rank_in_class = np.arange(len(classes)) - (counts.cumsum() - counts)[sorted_classes]
    position = (rank_in_class + rng.random(len(counts))[sorted_classes]) / counts[sorted_classes]
    return by_class[np.argsort(position)]
