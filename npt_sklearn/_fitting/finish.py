"""The third stage of a fit: what is fitted to the trained network's answers for the held-out rows."""

import torch

from .._model.calibration import Calibration
from .._model.model import FittedModel, label_range
from .._model.read_out import has_read_out
from .._model.spreading import SpreadingGuard
from .._plan import Plan
from .prepare import Prepared
from .start import Start
from .train import Trained


def finish(prepared: Prepared, trained: Trained, start: Start, plan: Plan) -> FittedModel:
    network, settings, validation = trained.network, trained.settings, trained.validation
    read_out, calibration, guard, history = start.read_out, Calibration(), None, trained.history
    if trained.net is None:
        calibration = Calibration.of_constant(network, prepared.rows, prepared.weights)
    elif network.attends_locally:
        read_out = read_out.trained_on(len(prepared.split.units))

    # 1. Fit the read-out, the calibration and the guard of label spreading.
    solves = has_read_out(network, settings)
    is_fair = validation and validation.n_distinct and start.has_unseen_rows(prepared.split.inputs)
    if validation and is_fair and (solves or network.has_quantiles):
        with torch.no_grad(), plan.hardware.autocast():
            held_out = validation.evaluate(network, solves)
            if solves:
                guard = SpreadingGuard.fit(network, held_out)
                read_out, held_out = read_out.fit(network, held_out, settings, plan)
            calibration = Calibration.fit(network, held_out)

    # 2. In time order, train briefly on the held-out rows too: they are the nearest to the future.
    if trained.net and validation and trained.closes:
        n_steps = trained.net.close(validation.table, plan)
        history = [*history[:-1], history[-1] | {"step": history[-1]["step"] + n_steps}]

    # 3. Keep every row as the context.
    encoder, stored = prepared.encoder, prepared.stored
    context = stored, stored.statistics(encoder), label_range(stored.rows, start.label_range)
    return FittedModel(encoder, settings, network, *context, history, read_out, calibration, guard)
