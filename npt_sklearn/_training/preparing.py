"""From the arguments of `fit` to an encoder, the stored rows, and what a training step sees of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from .._encoding import ClassEncoder, TableEncoder, TargetScaler
from .._prediction.table import RowEncoder, StoredTable
from .cross_fitting import CrossFit, Folds
from .detrending import find_trend
from .hold_out import HoldOut, hold_out
from .inputs import FitInputs
from .table import TrainingTable

Target = ClassEncoder | TargetScaler | None


@dataclass(frozen=True)
class Prepared:
    encoder: RowEncoder
    stored: StoredTable
    readings: Tensor | None
    inputs: FitInputs
    plan: HoldOut

    @property
    def shares_hold_out(self) -> bool:
        """Whether all members hold out the same rows of X, on which they then train at the end.

        Readings are made once for all members, and must have none of those rows' labels.
        """
        shared = self.plan.split == "last" or self.readings is not None
        return shared and self.plan.fraction > 0 and not self.stored.has_validation_rows

    def training_table(self, members: int) -> TrainingTable:
        held = _held_out(
            self.inputs, self.encoder.target, self.plan, None if self.shares_hold_out else members
        )
        held_out = np.tile(self.stored.rows.labelled.numpy(), (members, 1))  # X_val
        held_out[:, : held.shape[1]] = held
        rows = replace(self.stored.rows, ids=None, text_scores=None, readings=self.readings)
        groups = _group_codes(self.inputs, len(rows))
        return TrainingTable.of(
            replace(self.stored, rows=rows), groups, held_out, self.encoder.schema.classify
        )


def prepare(
    inputs: FitInputs, params: Mapping[str, Any], target: Target, earlier: RowEncoder | None, seed: int
) -> Prepared:
    """No label of the rows that all members would hold out has a say in how the table is read."""
    plan = HoldOut(params["validation_fraction"], params["validation_split"], seed)
    trained = ~_held_out(inputs, target, plan, None)[0]
    encoder = earlier or RowEncoder(_fit_features(inputs, params, target, trained), target)
    stored, terms = inputs.encode(encoder, params.get("class_weight"))
    trained = np.pad(trained, (0, len(stored) - len(trained))) & stored.informative.numpy()

    if plan.split == "last" and target is not None and earlier is None:
        if trend := find_trend(stored.rows, stored.weights.numpy() * trained, encoder.schema):
            encoder, stored = replace(encoder, trend=trend), replace(stored, rows=trend.take_out(stored.rows))
    if stored.rows.ids is None:
        return Prepared(encoder, stored, None, inputs, plan)

    folds = Folds.draw(_group_codes(inputs, len(stored)), trained, plan.split == "last", seed)
    sources = encoder.features.sources
    repeated = len(sources.ids) + np.flatnonzero(np.isin(sources.levels, sources.ids))
    cross_fit = CrossFit(stored.rows, terms, stored.weights, encoder.schema, folds, repeated.tolist())
    matching, readings = cross_fit.run(encoder.matching or cross_fit.plan(), seed)
    rows = replace(stored.rows, text_scores=matching.text_scores(terms, len(stored)))
    return Prepared(replace(encoder, matching=matching), replace(stored, rows=rows), readings, inputs, plan)


def _fit_features(
    inputs: FitInputs, params: Mapping[str, Any], target: Target, trained: np.ndarray
) -> TableEncoder:
    labels = None
    if target is not None and params["p_target"] != 1:
        labels = target.transform(inputs.y)
        labels = target.loss.tame(labels) if isinstance(target, TargetScaler) else labels
    declared = params["categorical_features"], params.get("text_features", "auto")
    return TableEncoder.fit(inputs.frame, *declared, labels, trained * inputs.weights / inputs.weights.max())


def _held_out(inputs: FitInputs, target: Target, plan: HoldOut, members: int | None) -> np.ndarray:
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
