"""How the rows are divided so that no label leaks: the held-out rows, and the folds of target encoding."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from .._networks.network import Context
from .._networks.rows import Output, Rows
from .._targets.target import CLASS_ROWS, Target
from .inputs import FitInputs
from .timeline import Timeline

ROWS_COUNTED = (5_000, 20_000)  # `validation_fraction` applies to at most so many rows. More only cost time
N_FOLDS = 5  # a leave-one-out mean would reveal the row's own label, as the part that it lacks
N_PERIODS = 12  # of a table in time order. A row is encoded from earlier ones, and attends outside its own


@dataclass(frozen=True)
class Split:
    """It is drawn once, as an order of the units, which are rows or whole groups.

    Each member holds out the next stretch of that order, or else all members hold out the first.
    """

    classes: np.ndarray  # (rows of X,): codes, all 0 without classification
    units: np.ndarray  # (rows of X,)
    order: np.ndarray  # (units,)
    fraction: float
    in_time_order: bool
    inputs: FitInputs
    seed: int
    horizon: int  # However large a table of series is, so many periods are held out, if `fraction` allows.
    #: In a warm start, whether each member has trained on each row of X before: (members, rows).
    trained: np.ndarray | None = None
    is_met: np.ndarray | None = None  # (rows of X,): whether an earlier fit had the row at all.

    @classmethod
    def draw(
        cls, inputs: FitInputs, target: Target, timeline: Timeline, fraction: float, seed: int
    ) -> "Split":
        rows, in_time_order = np.arange(len(inputs.frame)), timeline.in_order
        classes = target.strata(inputs.labels(target))
        units = rows if inputs.groups is None else inputs.groups
        if in_time_order:
            order = _latest_first(units)
        else:
            order = _stratified_order(classes[np.unique(units, return_index=True)[1]], seed)
        horizon = timeline.calendar.horizon if timeline.calendar and not inputs.has_users_groups else 0
        fraction = fraction if inputs.X_val is None else 0.0
        return cls(classes, units, order, fraction, in_time_order, inputs, seed, horizon)

    @cached_property
    def shared(self) -> np.ndarray:
        """(rows of X,): the rows that are held out if all members hold out the same."""
        return self._unseen(self._cut(None))[0]

    def visible(self, rows: Rows, weights: Tensor) -> np.ndarray:
        """(rows,): those whose labels may shape the trend and the target encoding."""
        return np.pad(~self.shared, (0, len(rows) - len(self.shared))) & informative(rows, weights).numpy()

    def held_out(self, rows: Rows, members: int, is_cross_fitted: bool = False) -> np.ndarray:
        """(members, rows), with those of X_val."""
        # All members get the same cross-fitted features, which must contain no label that any holds out.
        is_shared = self.in_time_order or is_cross_fitted
        held = np.tile(rows.labelled.numpy(), (members, 1))
        held[:, : len(self.units)] = self.shared if is_shared else self._unseen(self._cut(members))
        return held

    def barred_groups(self, rows: Rows) -> np.ndarray:
        """(rows,): in training, a row sees no label of a row with the same code."""
        groups, n_own = self._groups(len(rows)), len(self.units)
        if self.in_time_order and not self.inputs.has_users_groups and self.inputs.y is not None:
            # A future row will find no labelled row of its own period, so a training row must do without too.
            first_rows = np.unique(self.units, return_index=True)[1][self.units]
            groups[:n_own] = first_rows * min(N_PERIODS, n_own) // n_own
        return groups

    def check_groups(self, held_out: np.ndarray) -> None:
        n_left = min(len(np.unique(self.units[~held[: len(self.units)]])) for held in held_out)
        if self.inputs.has_users_groups and n_left < 2:
            raise ValueError(
                f"groups has {len(self.order)} distinct values, which leaves under two to train on. "
                "A row learns from the labels of other groups, so give more groups, hold out fewer "
                "(validation_fraction, X_val), or leave out groups."
            )

    def random_folds(self, n_rows: int, n_folds: int) -> np.ndarray:
        """(rows,): the fold of each, by whole groups."""
        distinct, units = np.unique(self._groups(n_rows), return_inverse=True)
        return np.random.default_rng(self.seed).permutation(len(distinct))[units] % n_folds

    def folds(self, visible: np.ndarray) -> "Folds":
        groups = self._groups(len(visible))
        _, first_rows, units = np.unique(groups, return_index=True, return_inverse=True)
        numbers, periods = self.random_folds(len(visible), N_FOLDS), None
        if self.in_time_order:
            n_earlier = visible.cumsum() - visible
            if not self.inputs.has_users_groups:  # the rows of one moment share a period
                n_earlier = n_earlier[first_rows[units]]
            periods = np.where(visible, n_earlier * N_PERIODS // visible.sum(), N_PERIODS)
            # A fold is barred from every group that it contains. If groups span several periods, one period
            # contains nearly all of them, and would have no rows left to use. So it is cut into folds too.
            groups_span_periods = (periods[first_rows[units]] < periods).mean() > 0.1
            numbers = N_FOLDS * periods + (numbers if groups_span_periods else 0)
        return Folds(np.where(visible, numbers, N_FOLDS * N_PERIODS), groups, visible, periods)

    def _unseen(self, held: np.ndarray) -> np.ndarray:
        """A member goes on holding out what it has never trained on, and its share of the new rows."""
        if self.trained is None or self.is_met is None:
            return held
        trained = np.stack([np.bincount(self.units, each)[self.units] > 0 for each in self.trained])
        trained = trained if len(held) > 1 else np.atleast_2d(trained.any(0))
        is_old = np.bincount(self.units, self.is_met)[self.units] > 0
        unseen = np.where(is_old & (not self.in_time_order), ~trained, held & ~trained)
        return unseen if self.fraction and unseen.any() and (~unseen).any(1).all() else held

    def _groups(self, n_rows: int) -> np.ndarray:
        """Each row of X_val and X_unlabeled is a group of its own."""
        return np.concatenate([self.units, np.arange(len(self.units), n_rows)])

    def _cut(self, members: int | None) -> np.ndarray:
        """(members, rows of X). Without `members`, one stretch for all, which is longer in a large table."""
        classes, units, n_units = self.classes, self.units, len(self.order)
        counted = np.clip(len(units) / (4 if members else 1), *ROWS_COUNTED)
        rarest = np.unique(classes, return_counts=True)[1].min()
        share = min(self.fraction, max(self.fraction * counted / len(units), CLASS_ROWS / rarest))
        n_wanted, at_least = round(share * n_units), 1 if self.inputs.groups is not None and share > 0 else 0
        if self.in_time_order:  # moments can differ greatly in size, so rows are counted
            n_wanted = int((np.bincount(units)[self.order].cumsum() <= round(share * len(units))).sum())
            n_wanted = max(n_wanted, min(self.horizon, int(self.fraction * n_units)))
        n_held = min(max(n_wanted, at_least), n_units - 1)
        places_past_start = (np.argsort(self.order) - n_held * np.arange(members or 1)[:, None]) % n_units
        held = (places_past_start < n_held)[:, units]

        held[:, (np.bincount(units) > len(units) / 2)[units]] = False  # it would leave too little to train on
        for member_held in held:  # a member must train on every class, however small
            unmet = np.bincount(classes[~member_held], minlength=classes.max() + 1) == 0
            member_held[np.isin(units, units[unmet[classes]])] = False
        return held


@dataclass(frozen=True)
class Folds:
    """A row is encoded from the visible rows of the other folds or, in time order, of the earlier periods."""

    numbers: np.ndarray  # (rows,): each row's fold. The rows that are not visible form the last
    groups: np.ndarray
    visible: np.ndarray
    periods: np.ndarray | None

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows of each fold, and the rows that they are encoded from."""
        for number in np.unique(self.numbers):
            own = self.numbers == number
            others = ~own if self.periods is None else self.periods < self.periods[own].min()
            in_other_groups = ~np.isin(self.groups, self.groups[own])
            yield np.flatnonzero(own), np.flatnonzero(others & in_other_groups & self.visible)


class Evaluation(NamedTuple):
    """The trained members on their held-out rows. The read-out and the calibration are fitted to this."""

    rows: Rows  # (members, rows), with their labels
    weights: Tensor  # (members, rows): 0 for padding
    n_distinct: int
    output: Output
    ensembles: list[list[int]]  # the members that hold out the same rows: all together, or each alone
    answers: Tensor  # (ensembles, rows, outputs)
    context: Context
    context_rows: Rows
    context_weights: Tensor  # (members, context rows)
    context_groups: Tensor

    def loss(self, target: Target) -> float:
        labels = self.rows.labels[: len(self.answers)].nan_to_num()
        weights = self.weights[: len(self.answers)]
        return float((target.errors(self.answers, labels) * weights).sum() / weights.sum())

    @property
    def mean_horizon(self) -> float:
        dates = self.rows.dates
        return 1.0 if dates is None else float((dates[..., 0] - dates[..., 1]).double().mean())

    @property
    def n_periods(self) -> int | None:
        """In a table of series, how many are held out. The rows of one period share its shocks."""
        return None if self.rows.dates is None else len(self.rows.dates[..., 0].unique())


def informative(rows: Rows, weights: Tensor) -> Tensor:
    """(rows,): False for a row that has no weight, or lacks the label that others have."""
    return (weights > 0) & ~rows.lacks_label


def _latest_first(units: np.ndarray) -> np.ndarray:
    last_row = np.zeros(units.max() + 1, dtype=int)
    np.maximum.at(last_row, units, np.arange(len(units)))
    return np.argsort(-last_row)


def _stratified_order(classes: np.ndarray, seed: int) -> np.ndarray:
    """A random order in which each class comes at even intervals, so that any stretch has the table's mix."""
    rng = np.random.default_rng(seed)
    by_class = np.lexsort((rng.random(len(classes)), classes))
    counts, sorted_classes = np.bincount(classes), classes[by_class]
    rank_in_class = np.arange(len(classes)) - (counts.cumsum() - counts)[sorted_classes]
    position = (rank_in_class + rng.random(len(counts))[sorted_classes]) / counts[sorted_classes]
    return by_class[np.argsort(position)]
