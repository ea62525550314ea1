"""The whole of a fit, in three stages."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._model.model import FittedModel
from .._plan import Plan
from .._table.entities import entity_of
from .._table.inputs import FitInputs
from .._targets.target import Target
from .._training.net import NPTNet
from .._warnings import quietly
from .finish import finish
from .prepare import prepare
from .start import FreshStart, WarmStart
from .train import train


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
    if not keys:
        return model, trained.net

    # A row finds its siblings, which flatters validation. So new entities get a model that is denied them.
    entities = entity_of(model.encoder.features, model.table.rows[: len(given.frame)], keys)
    by_entity = replace(given, groups=np.unique(entities, return_inverse=True)[1], has_users_groups=True)
    others = {"skorch_callbacks": None, "random_state": plan.seed, "max_time": plan.max_time_left}
    with quietly():
        for_new, _ = fit(by_entity, {**params, **others}, target, earlier and earlier.for_new_entities)
    return replace(model, entity_keys=keys, for_new_entities=for_new), trained.net
