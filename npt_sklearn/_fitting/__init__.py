"""The whole of a fit, in three stages."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._model.model import FittedModel
from .._plan import Plan
from .._table.entities import MIN_ENTITIES, entity_codes
from .._table.inputs import FitInputs
from .._targets.target import Target
from .._training.net import NPTNet
from .._warnings import quietly
from .finish import finish
from .prepare import prepare
from .start import FreshStart, WarmStart
from .train import train

HELD_OUT_ENTITIES = 0.2  # With a tenth, the coverage of an interval varies several times as much by seed.


def fit(
    given: FitInputs, params: Mapping[str, Any], target: Target, earlier: FittedModel | None
) -> tuple[FittedModel, NPTNet | None]:
    """`earlier` is the model that a warm start continues."""
    start = WarmStart(params, earlier) if earlier else FreshStart(params)
    plan = Plan.of(params, start.seed)
    # 1. Encode the table, and decide which rows are held out.
    prepared = prepare(given, target, start, plan)
    keys = start.entity_keys(prepared)
    # 2. Train the network through skorch.
    own_plan = plan.first_half() if keys else plan
    trained = train(prepared, start, own_plan)
    # 3. Fit the read-out and the calibration to the held-out rows, and keep every row as the context.
    model = finish(prepared, trained, start, own_plan)
    if keys:
        model = replace(model, entity_keys=keys)
        before = earlier and earlier.for_new_entities
        with quietly():
            for_new = _for_new_entities(model, given, params, target, plan, before)
        model = replace(model, for_new_entities=for_new)
    return model, trained.net


def _for_new_entities(
    model: FittedModel,
    given: FitInputs,
    params: Mapping[str, Any],
    target: Target,
    plan: Plan,
    earlier: FittedModel | None,
) -> FittedModel:
    """A row finds its siblings, which flatters validation. So this model is denied them."""
    encoder = model.encoder
    entities = entity_codes(encoder.features, model.table.rows[: len(given.frame)], model.entity_keys)
    if earlier and entities.max() < MIN_ENTITIES // 2:  # They are too few to train on.
        return earlier.with_replaced(given, params.get("class_weight"))
    # A bare ID tells nothing about a new entity, unlike the words of a job title. Without it, each member
    # can hold out other entities.
    frame = given.frame.copy(deep=False)
    for position in model.entity_keys:
        column = encoder.features.columns[position]
        if column.identifier and column.kind == "categorical":
            frame.isetitem(position, np.full(len(frame), np.nan))
    by_entity = replace(given, frame=frame, groups=entities, has_users_groups=True, X_val=None, y_val=None)
    others = {"skorch_callbacks": None, "random_state": plan.seed, "max_time": plan.max_time_left}
    others["validation_fraction"] = max(params["validation_fraction"], HELD_OUT_ENTITIES)
    fitted, _ = fit(by_entity, {**params, **others}, target, earlier)
    if given.X_val is None:
        return fitted
    # The rows of X_val may have siblings in X, so they only join the context.
    X_val = given.with_extra_frames(encoder.features.kinds).X_val
    return fitted.with_appended(FitInputs.read(X_val, given.y_val), weighted=False)
