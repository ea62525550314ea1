"""The second stage of a fit: from encoded rows to a trained network."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from .._model.memory import check_memory
from .._model.read_out import has_read_out
from .._networks.network import Network
from .._plan import Plan
from .._settings import Settings, outline
from .._table.split import informative
from .._training.batches import TrainingTable
from .._training.net import NPTNet, copied_callbacks
from .._training.schedule import Schedule
from .._training.scoring import Scoring
from .._training.validation import Validation
from .prepare import Prepared
from .start import Start


@dataclass(frozen=True)
class Trained:
    """If no column is usable, nothing is trained, and only the first three are set."""

    settings: Settings
    network: Network
    history: list[dict[str, Any]]
    net: NPTNet | None = None
    validation: Validation | None = None
    closes: bool = False  # Whether the held-out rows are the newest, and so are to be trained on at the end.


def train(prepared: Prepared, start: Start, plan: Plan) -> Trained:
    # 1. Choose the sizes, check the memory, and make the network. Unlabelled rows fill at most half a batch.
    rows, split, schema, hardware = prepared.rows, prepared.split, prepared.encoder.schema, plan.hardware
    n_own = len(split.units)
    settings = start.settings(schema, n_own + min(n_own, int(rows.lacks_label.sum())), plan)
    settings = replace(settings, validation_split="last" if split.in_time_order else "random")
    check_memory(outline(settings, schema), settings, len(rows), hardware, training=True)
    network = start.network(settings, schema, rows).to(hardware.device, hardware.dtype)
    for weight in network.parameters():  # A callback may have frozen some. Empty ones only cause warnings.
        weight.requires_grad_(weight.numel() > 0)
    if prepared.encoder.has_no_features and schema.n_outputs:
        return Trained(settings, network, _answer_base_rate(network, prepared))

    # 2. Give each member its held-out rows.
    steps_before = start.history[-1]["step"] if start.history else 0
    generator = torch.Generator(hardware.device).manual_seed(plan.seed + 1 + steps_before)
    table = TrainingTable.of(rows, prepared.weights, split, settings, schema).to(hardware)
    validation, scorer = None, start.params.get("scoring")
    if table.held_out.any():
        scoring = None if scorer is None else Scoring(scorer, prepared.encoder, split.inputs)
        validation = Validation(table, settings, network.attends_locally, generator, scoring)
    closes = validation is not None and split.in_time_order and split.inputs.X_val is None

    # 3. Train. Validation picks the weights, and steers the schedule and the dropout.
    solves, seconds = validation is not None and has_read_out(network, settings), (0.0, 0.0)
    if validation and plan.is_timed:
        with hardware.autocast():
            seconds = validation.fit_to_time(network, solves, plan.seconds_left)
    work, max_steps = plan.training(settings, closes, solves)
    schedule = Schedule(work.steps, max_steps, work.deadline if plan.is_timed else None, *seconds)
    callbacks = copied_callbacks(start.params["skorch_callbacks"])
    net = NPTNet(network, settings, callbacks=callbacks, verbose=int(start.params["verbose"]))
    net.train(table, validation, schedule, generator)
    return Trained(settings, network, net.appended_to(start.history), net, validation, closes)


@torch.no_grad()
def _answer_base_rate(network: Network, prepared: Prepared) -> list[dict[str, Any]]:
    """Make the network give every row the best constant answer. The result is the history."""
    useful, target = informative(prepared.rows, prepared.weights), network.schema.target
    labels, weights = (each[useful].to(network.dtype) for each in (prepared.rows.labels, prepared.weights))
    scores = target.constant_scores(weights @ target.values(labels) / weights.sum())
    network.answer_only(scores)
    loss = weights @ target.errors(target.answers(scores), labels) / weights.sum()
    return [{"epoch": 0, "step": 0, "train_loss": float(loss), "dur": 0.0}]
