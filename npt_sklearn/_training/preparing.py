"""From the arguments of `fit` to an encoder, the stored rows, and what a training step sees of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from .._encoding import ClassEncoder, TableEncoder, TargetScaler
from .._prediction.table import RowEncoder, StoredTable
from .checks import check_inputs
from .cross_fitting import CrossFit, Folds
from .detrending import find_trend
from .hold_out import SplitPlan, hold_out
from .inputs import FitInputs, Target
from .table import TrainingTable

N_PERIODS = 32


@dataclass(frozen=True)
class Prepared:
    encoder: RowEncoder
    stored: StoredTable  # without the copies of rows, as are the inputs
    readings: Tensor | None
    inputs: FitInputs
    places: np.ndarray  # for each row that was given, where it or its original is
    plan: SplitPlan
    has_users_groups: bool

    def training_table(self, members: int) -> TrainingTable:
        # Readings are made once for all members, and must have no held-out label. So all hold out the same.
        shared = self.plan.split == "last" or self.readings is not None
        held = _held_out(self.inputs, self.encoder.target, self.plan, None if shared else members)
        held_out = np.tile(self.stored.rows.labelled.numpy(), (members, 1))  # X_val
        held_out[:, : held.shape[1]] = held
        rows = replace(self.stored.rows, ids=None, text_scores=None, readings=self.readings)
        groups, n_own = _group_codes(self.inputs, len(rows)), len(self.inputs.frame)
        if self.plan.split == "last" and not self.has_users_groups and self.encoder.target is not None:
            # A new row will find no label of its own time, so a training row reads none either.
            _, first_rows, places = np.unique(groups[:n_own], return_index=True, return_inverse=True)
            groups[:n_own] = first_rows[places] * min(N_PERIODS, n_own) // n_own
        return TrainingTable.of(
            replace(self.stored, rows=rows), groups, held_out, self.encoder.schema.classify
        )


def prepare(
    given: FitInputs, params: Mapping[str, Any], target: Target, earlier: RowEncoder | None, seed: int
) -> Prepared:
    """No label of the rows that all members would hold out has a say in how the table is read."""
    inputs, places = given.without_copies(target)
    plan = SplitPlan(params["validation_fraction"], params["validation_split"], seed)
    trained = ~_held_out(inputs, target, plan, None)[0]
    encoder = earlier or RowEncoder(_fit_features(inputs, params, target, trained), target)
    inputs = inputs.with_extra_frames(encoder)
    stored, terms = inputs.encode(encoder, given.class_weights(target, params.get("class_weight")))
    trained = np.pad(trained, (0, len(stored) - len(trained))) & stored.informative.numpy()
    in_time_order, readings = plan.split == "last", None

    finds_trend = in_time_order and target is not None and earlier is None
    if finds_trend and (trend := find_trend(stored.rows, stored.weights.numpy() * trained, encoder)):
        encoder, stored = replace(encoder, trend=trend), replace(stored, rows=trend.take_out(stored.rows))
    if stored.rows.ids is not None:
        folds = Folds.draw(_group_codes(inputs, len(stored)), trained, in_time_order, seed)
        sources = encoder.features.sources
        repeated = len(sources.ids) + np.flatnonzero(np.isin(sources.levels, sources.ids))
        cross_fit = CrossFit(stored.rows, terms, stored.weights, encoder.schema, folds, repeated.tolist())
        if matching := encoder.matching if earlier else cross_fit.plan():
            matching, readings = cross_fit.run(matching, seed)
            rows = replace(stored.rows, text_scores=matching.text_scores(terms, len(stored)))
            encoder, stored = replace(encoder, matching=matching), replace(stored, rows=rows)
    check_inputs(inputs, encoder, stored, in_time_order)
    return Prepared(encoder, stored, readings, inputs, places, plan, given.groups is not None)


def _fit_features(
    inputs: FitInputs, params: Mapping[str, Any], target: Target, trained: np.ndarray
) -> TableEncoder:
    labels = None
    if target is not None and params["p_target"] != 1:
        labels = target.transform(inputs.y)
        labels = target.loss.clip_outliers(labels) if isinstance(target, TargetScaler) else labels
    declared = params["categorical_features"], params.get("text_features", "auto")
    return TableEncoder.fit(inputs.frame, *declared, labels, trained * inputs.weights / inputs.weights.max())


def _held_out(inputs: FitInputs, target: Target, plan: SplitPlan, members: int | None) -> np.ndarray:
    """Of the rows of X, none if there is an X_val."""
    n_rows = len(inputs.frame)
    if inputs.X_val is not None:
        return np.zeros((1, n_rows), dtype=bool)
    classes = target.locate(inputs.y) if isinstance(target, ClassEncoder) else np.zeros(n_rows, dtype=int)
    return hold_out(classes, inputs.groups, plan, members)


def _group_codes(inputs: FitInputs, n_rows: int) -> np.ndarray:
    """A row without a group has a code of its own."""
    codes = np.arange(n_rows)
    if inputs.groups is not None:
        codes[: len(inputs.groups)] = inputs.groups
    return codes
