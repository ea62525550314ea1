"""The whole of a fit, as one list of steps."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from sklearn.utils import check_random_state
from torch import Tensor

from .._hardware import Hardware
from .._model.calibration import Calibration, normal_scores
from .._model.memory import check_memory
from .._model.model import FittedModel, label_range
from .._model.read_out import ReadOut, has_read_out
from .._model.spreading import SpreadingGuard
from .._networks.network import Network
from .._networks.rows import Rows
from .._settings import choose_settings, initial_network, outline
from .._table.data_warnings import warn_of_training_table
from .._table.duplicates import merge_copies
from .._table.encoder import RowEncoder
from .._table.inputs import FitInputs, Target
from .._table.pooling import Budget, Pooling
from .._table.split import Split, informative
from .._table.stored import StoredTable
from .._table.target_encoding import CrossFit
from .._table.timeline import find_time, is_named, put_in_time_order
from .._table.trend import Trend
from .._training.batches import TrainingTable
from .._training.net import NPTNet, copied_callbacks
from .._training.scoring import Scoring
from .._training.validation import Validation


def fit(
    given: FitInputs, params: Mapping[str, Any], target: Target, earlier: FittedModel | None
) -> tuple[FittedModel, NPTNet | None]:
    """`earlier` is the model that a warm start continues. It keeps the seed, and so its held-out rows."""
    deadline = time.monotonic() + (params["max_time"] or math.inf)
    hardware = Hardware.resolve(params["device"], params["precision"], training=True)
    random_state = check_random_state(params["random_state"])
    seed = earlier.settings.seed if earlier else int(random_state.randint(2**31))

    # 1. Merge the copies of rows, order them in time, and draw the split, which hides the held-out labels.
    inputs, places = merge_copies(given, target)
    time_position = find_time(inputs.frame, params)
    ordered_by = time_position if params["validation_split"] == "last" else None
    if ordered_by is not None:
        inputs, new_places = put_in_time_order(inputs, ordered_by, is_named(params["time_feature"]))
        places = new_places[places]
    split = Split.draw(inputs, target, params, seed)

    # 2. Decide how each column is read, and encode the rows.
    if earlier:
        earlier.encoder.check_constraints(params.get("monotonic_cst"))
        encoder = earlier.encoder.continued(inputs.frame, target, ordered_by)
    else:
        encoder = RowEncoder.fit(inputs, target, params, ~split.shared, time_position)
    inputs = inputs.with_extra_frames(encoder.features.kinds)
    class_weights = given.class_weights(target, params.get("class_weight"))
    rows, terms, children = encoder.encode_inputs(inputs)
    weights = inputs.row_weights(rows, class_weights)

    # 3. In time order, take a steady trend out of the labels.
    if ordered_by is not None and target is not None:
        seen = weights.numpy() * split.visible(rows, weights)
        before = earlier.encoder.trend if earlier else None
        trend = Trend.fit(rows, seen, ordered_by, encoder.features, encoder.schema, before)
        encoder, rows = replace(encoder, trend=trend), trend.take_out(rows) if trend else rows
    weights = encoder.usable_weights(rows, weights)

    # 4. Learn to pool the children, and target-encode the IDs and the text, each row from other folds.
    if children and not earlier:
        budget = Budget(params["effort"], (2 * time.monotonic() + deadline) / 3, hardware, seed)
        pooling, rows = Pooling.fit(encoder.features, encoder.schema, rows, children, weights, split, budget)
        encoder = replace(encoder, pooling=pooling)
    if rows.ids is not None:
        folds = split.folds(split.visible(rows, weights))
        cross_fit = CrossFit(rows, terms, weights, encoder.features, encoder.schema, folds)
        if target_encoder := encoder.target_encoder if earlier else cross_fit.choose_encoder():
            target_encoder, rows = cross_fit.run(target_encoder, seed)
            encoder = replace(encoder, target_encoder=target_encoder)
    warn_of_training_table(inputs, encoder, rows, split.in_time_order)

    # 5. Choose the sizes, check the memory, and make the network. Unlabelled rows fill at most half a batch.
    schema, n_own = encoder.schema, len(inputs.frame)
    n_drawn = n_own + min(n_own, int(rows.lacks_label.sum()))
    settings = choose_settings(params, schema, n_drawn, hardware, seed, earlier.settings if earlier else None)
    check_memory(outline(settings, schema), settings, len(rows), hardware, training=True)
    network = initial_network(settings, schema, rows, earlier.network if earlier else None)
    network.to(hardware.device, hardware.dtype)

    net, calibration, guard, read_out = None, Calibration(), None, earlier.read_out if earlier else ReadOut()
    if encoder.has_no_features and target is not None:
        history, calibration = _answer_base_rate(network, rows, weights)
    else:
        # 6. Train through skorch. Validation picks the weights, and steers the schedule and the dropout.
        history = earlier.history if earlier else []
        steps_before = history[-1]["step"] if history else 0
        generator = torch.Generator(hardware.device).manual_seed(seed + 1 + steps_before)
        table = TrainingTable.of(rows, weights, split, settings, schema).to(hardware)
        scoring = None if params.get("scoring") is None else Scoring(params["scoring"], encoder, inputs)
        validation = None
        if table.held_out.any():
            validation = Validation(table, settings, network.attends_locally, generator, scoring)
        closes = validation is not None and split.in_time_order and inputs.X_val is None
        callbacks = copied_callbacks(params["skorch_callbacks"])
        net = NPTNet(network, settings, callbacks=callbacks, verbose=int(params["verbose"]))
        schedule = net.plan(validation, deadline, closes, has_read_out(network, settings))
        net.train(table, validation, schedule, generator)
        history = net.appended_to(history)

        # 7. Fit the read-out, the calibration and the guard of label spreading to the held-out rows.
        # Not in a warm start without X_val: a member may have trained on the rows that it now holds out.
        read_out = read_out.trained_on(n_own) if network.attends_locally else read_out
        solves, are_unseen = has_read_out(network, settings), not earlier or inputs.X_val is not None
        if validation and validation.n_distinct and are_unseen and (solves or network.has_quantiles):
            with torch.no_grad(), hardware.autocast():
                held_out = validation.evaluate(network, solves)
                if solves:
                    guard = SpreadingGuard.fit(network, held_out)
                    read_out, held_out = read_out.fit(network, held_out, settings, deadline)
                calibration = Calibration.fit(network, held_out)

        # 8. In time order, train briefly on the held-out rows too: they are the nearest to the future.
        if closes:
            history[-1]["step"] += net.close(table, generator)

    # 9. Keep every row as the context, the copies included.
    stored = StoredTable.of(given, places, rows, weights, class_weights)
    labels = label_range(stored.rows, earlier.label_range if earlier else None)
    parts = stored, stored.statistics(encoder), labels, history, read_out, calibration, guard
    return (type(earlier) if earlier else FittedModel)(encoder, settings, network, *parts), net


@torch.no_grad()
def _answer_base_rate(
    network: Network, rows: Rows, weights: Tensor
) -> tuple[list[dict[str, Any]], Calibration]:
    """Stands in for training when no column is usable: every row gets the best constant answer."""
    useful = informative(rows, weights)
    labels, weights = rows.labels[useful].to(network.dtype), weights[useful].to(network.dtype)
    means = weights @ labels / weights.sum()  # a regressor's labels are centred on the best constant already
    network.answer_only(means.clamp(min=1e-30).log() if network.schema.classify else torch.zeros_like(means))
    row = rows[:1].to(network.device, network.dtype)
    context = network.eval().encode_context(row, row.labels.new_zeros(network.size.members, 1))
    output = network.predict(row.without_labels(), context)
    errors = network.schema.errors(network.average(output.labels).cpu(), labels)
    history = [{"epoch": 0, "step": 0, "train_loss": float(weights @ errors / weights.sum()), "dur": 0.0}]
    if not network.has_quantiles:
        return history, Calibration()
    knots = network.quantiles(output).mean(0).cpu().expand(len(labels), -1, -1)
    return history, Calibration(normal_scores(knots, labels, weights, len(labels)))
