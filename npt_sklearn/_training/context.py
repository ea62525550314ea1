"""A fitted model over other rows, with nothing trained."""

from dataclasses import replace
from typing import Any

from .._encoding import TargetScaler
from .._prediction.checks import warn_of_lost_columns
from .._prediction.model import FittedModel
from .._prediction.table import StoredTable
from .inputs import FitInputs


def append_to_context(model: FittedModel, inputs: FitInputs, weighted: bool) -> FittedModel:
    rows = model.encoder.encode(inputs.frame, inputs.y)
    table = model.table.extended(rows, inputs.weights if weighted else None, inputs.kept)
    return _with_table(model, table, inputs)


def replace_context(model: FittedModel, inputs: FitInputs, class_weight: Any) -> FittedModel:
    """The rows are weighed as `fit` would weigh them. No earlier row stays, not even a held-out one."""
    target = model.encoder.target
    distinct, places = inputs.without_copies(target)
    table, _ = distinct.encode(model.encoder, inputs.class_weights(target, class_weight))
    return _with_table(replace(model, held_out=None), inputs.with_copies(table, places), inputs)


def _with_table(model: FittedModel, table: StoredTable, inputs: FitInputs) -> FittedModel:
    encoder = model.encoder
    warn_of_lost_columns(inputs.frame, encoder, model.table.level_novelty)
    if isinstance(encoder.target, TargetScaler):
        encoder = replace(encoder, target=encoder.target.with_range_of(inputs.y))
    return replace(model, encoder=encoder).with_table(table)
