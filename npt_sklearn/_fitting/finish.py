"""The third stage of a fit: what is fitted to the trained network's answers for the held-out rows."""

from dataclasses import replace

import numpy as np
import torch

from .._model.calibration import Calibration
from .._model.model import FittedModel, best_loss
from .._model.read_out import has_read_out
from .._model.spreading import SpreadingGuard
from .._plan import Plan
from .._table.split import informative
from .balance import balanced
from .prepare import Prepared
from .start import Start
from .train import Trained


def finish(prepared: Prepared, trained: Trained, start: Start, plan: Plan) -> FittedModel:
    network, settings, validation = trained.network, trained.settings, trained.validation
    read_out, calibration, guard, history, best_score = (
        start.read_out,
        replace(start.calibration, factors=()),
        None,
        trained.history,
        None,
    )
    if trained.net is None:
        calibration = Calibration.of_constant(network, prepared.rows, prepared.weights)
    elif network.attends_locally:
        read_out = read_out.trained_on(len(prepared.split.units))
    held = (
        validation.table.held_out.cpu().numpy()
        if validation
        else np.zeros((settings.n_estimators, len(prepared.rows)), bool)
    )

    # 1. Fit the read-out, the calibration and the guard of label spreading, if no member knows its rows.
    are_unseen = start.seen and not (held & start.seen.by(len(held), prepared.hashes)).any()
    is_fair = are_unseen or prepared.split.inputs.X_val is not None
    if validation and validation.n_distinct and is_fair and network.schema.n_outputs:
        useful = informative(prepared.rows, prepared.weights)
        suits = network.schema.target.suits_kernels(prepared.rows.labels[useful], prepared.weights[useful])
        solves = has_read_out(network, settings) and suits
        with torch.no_grad(), plan.hardware.autocast():
            held_out, target = validation.evaluate(network, solves), network.schema.target
            best_score = held_out.loss(target)
            if solves:
                guard, alone = SpreadingGuard.fit(network, held_out), held_out
                read_out, held_out = read_out.fit(network, held_out, settings, plan)
                # The read-out has answered only some of the rows, which show by how much it gains.
                best_score *= held_out.loss(target) / max(
                    alone._replace(weights=held_out.weights).loss(target), 1e-30
                )
            calibration = Calibration.fit(network, held_out)
    elif validation:
        best_score = best_loss(history[len(start.history) :])

    # 2. In time order, train briefly on the held-out rows too: they are the nearest to the future.
    if trained.net and validation and trained.closes:
        n_steps, held = trained.net.close(validation.table, plan), np.zeros_like(held)
        history = [*history[:-1], history[-1] | {"step": history[-1]["step"] + n_steps}]

    # 3. Keep every row as the context.
    encoder, stored = prepared.encoder, prepared.stored
    model = FittedModel(
        encoder,
        settings,
        network,
        stored,
        stored.statistics(encoder),
        history,
        read_out,
        calibration.with_extent_of(stored.rows[stored.informative], network),
        guard,
        best_score,
        start.seen and start.seen.adding(prepared.hashes, ~held),
    )
    # In time order, the total may rightly have drifted.
    return balanced(model, plan) if encoder.target.balances and not prepared.split.in_time_order else model
