"""The third stage of a fit: what is fitted to the trained network's answers for the held-out rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from .._model.calibration import Calibration
from .._model.model import FittedModel, best_loss
from .._model.read_out import ReadOut, has_read_out
from .._model.spreading import SpreadingGuard
from .._plan import Plan
from .._table.split import informative
from .._training.validation import Validation
from .balance import balanced
from .prepare import Prepared
from .start import Start
from .train import Trained


class _Judged(NamedTuple):
    """What the held-out rows decide."""

    read_out: ReadOut
    calibration: Calibration
    guard: SpreadingGuard | None = None
    best_score: float | None = None


def finish(prepared: Prepared, trained: Trained, start: Start, plan: Plan) -> FittedModel:
    network, validation, history = trained.network, trained.validation, trained.history
    held = np.zeros((trained.settings.n_estimators, len(prepared.rows)), bool)
    if validation:
        held = validation.table.held_out.cpu().numpy()

    # 1. Fit the read-out, the calibration and the guard of label spreading, if no member knows its rows.
    judged = _Judged(start.read_out, replace(start.calibration, factors=()))
    if trained.net is None:
        judged = judged._replace(
            calibration=Calibration.of_constant(network, prepared.rows, prepared.weights)
        )
    elif network.attends_locally:
        judged = judged._replace(read_out=start.read_out.trained_on(len(prepared.split.units)))
    are_unseen = start.seen and not (held & start.seen.by(len(held), prepared.hashes)).any()
    is_fair = are_unseen or prepared.split.inputs.X_val is not None
    if validation and validation.n_distinct and is_fair and network.schema.n_outputs:
        with torch.no_grad(), plan.hardware.autocast():
            judged = _judge(prepared, trained, validation, judged.read_out, plan)
    elif validation:
        judged = judged._replace(best_score=best_loss(history[len(start.history) :]))

    # 2. In time order, train briefly on the held-out rows too: they are the nearest to the future.
    if trained.net and validation and trained.closes:
        n_steps, held = trained.net.close(validation.table, plan), np.zeros_like(held)
        history = [*history[:-1], history[-1] | {"step": history[-1]["step"] + n_steps}]

    # 3. Keep every row as the context.
    encoder, stored = prepared.encoder, prepared.stored
    model = FittedModel(
        encoder=encoder,
        settings=trained.settings,
        network=network,
        table=stored,
        statistics=stored.statistics(encoder),
        history=history,
        read_out=judged.read_out,
        calibration=judged.calibration.with_extent_of(stored.rows[stored.informative], network),
        spreading_guard=judged.guard,
        best_score=judged.best_score,
        seen=start.seen and start.seen.adding(prepared.hashes, ~held),
    )
    # In time order, the total may rightly have drifted.
    return balanced(model, plan) if encoder.target.balances and not prepared.split.in_time_order else model


def _judge(
    prepared: Prepared, trained: Trained, validation: Validation, read_out: ReadOut, plan: Plan
) -> _Judged:
    network, target = trained.network, trained.network.schema.target
    useful = informative(prepared.rows, prepared.weights)
    suits_kernels = target.suits_kernels(prepared.rows.labels[useful], prepared.weights[useful])
    solves = suits_kernels and has_read_out(network, trained.settings)
    alone = validation.evaluate(network, solves)
    if not solves:
        return _Judged(read_out, Calibration.fit(network, alone), best_score=alone.loss(target))
    guard = SpreadingGuard.fit(network, alone)
    read_out, blended = read_out.fit(network, alone, trained.settings, plan)
    # The read-out has answered only some of the rows, which show by how much it gains.
    gain = blended.loss(target) / max(alone._replace(weights=blended.weights).loss(target), 1e-30)
    return _Judged(read_out, Calibration.fit(network, blended), guard, gain * alone.loss(target))
