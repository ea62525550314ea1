"""The whole of a fit, in three stages."""

from collections.abc import Mapping
from typing import Any

from .._model.model import FittedModel
from .._plan import Plan
from .._table.inputs import FitInputs
from .._targets.target import Target
from .._training.net import NPTNet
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
    # 2. Train the network through skorch.
    trained = train(prepared, start, plan)
    # 3. Fit the read-out and the calibration to the held-out rows, and keep every row as the context.
    return finish(prepared, trained, start, plan), trained.net
