"""The whole of a fit, as one list of steps."""

import copy
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from sklearn.utils import check_random_state

from .._hardware import Hardware
from .._networks.network import Network
from .._networks.rows import Schema
from .._prediction.memory import check_memory
from .._prediction.model import FittedModel, label_range
from .._prediction.table import StoredTable
from .._settings import NETWORK_SETTINGS, Settings, build_network, resolve
from ..nn._layers import drawing_from
from .base_rate import answer_base_rate
from .finishing import Finish, finish
from .inputs import FitInputs, Target
from .net import NPTNet
from .preparing import Prepared, prepare
from .schedule import Schedule
from .scoring import Scoring
from .table import TrainingTable
from .timing import fit_validation_to_time
from .validation import Validation

CLOSING_SHARE = 0.15  # of the steps, for training on the newest rows once they have served for validation
CLOSING_RATE = 0.25  # of the learning rate


def fit(
    inputs: FitInputs, params: Mapping[str, Any], target: Target, earlier: FittedModel | None
) -> tuple[FittedModel, NPTNet | None]:
    """`earlier` is the model that a warm start continues. It keeps the seed, and so its held-out rows."""
    began = time.monotonic()
    hardware = Hardware.resolve(params["device"], params["precision"], training=True)
    # With None, NumPy's global state decides the seed, as everywhere in scikit-learn.
    seed = (
        earlier.settings.seed if earlier else int(check_random_state(params["random_state"]).randint(2**31))
    )

    # Merge the copies of rows, encode the table, and let each row read those that share its IDs and words.
    prepared = prepare(
        inputs, params, target, replace(earlier.encoder, target=target) if earlier else None, seed
    )
    encoder, schema = prepared.encoder, prepared.encoder.schema

    # Choose the sizes.
    settings = _choose_settings(params, schema, prepared.stored, hardware, earlier, seed)
    with torch.device("meta"):
        outline = build_network(settings, schema)
    check_memory(outline, settings, len(prepared.stored), hardware, training=True)
    network = _initial_network(schema, prepared.stored, settings, earlier).to(hardware.device, hardware.dtype)

    if encoder.is_blind and target is not None:
        loss, finished = answer_base_rate(network, prepared.stored)
        trained = _Trained(None, [{"epoch": 0, "step": 0, "train_loss": loss, "dur": 0.0}], finished)
    else:
        trained = _train(network, prepared, settings, params, earlier, began)

    # Keep every row as the context.
    stored = inputs.with_copies(prepared.stored, prepared.places)
    model = FittedModel(
        encoder,
        settings,
        network,
        stored,
        label_range(stored.rows, earlier.label_range if earlier else None),
        trained.finish.calibration,
        trained.history,
        trained.finish.read_out,
        trained.finish.held_out,
        stored.matches(encoder),
    )
    return model, trained.net


class _Trained(NamedTuple):
    net: NPTNet | None
    history: list[dict[str, Any]]
    finish: Finish


def _train(
    network: Network,
    prepared: Prepared,
    settings: Settings,
    params: Mapping[str, Any],
    earlier: FittedModel | None,
    began: float,
) -> _Trained:
    # Choose the rows that each member holds out.
    hardware = Hardware(network.device, settings.precision)
    table = prepared.training_table(settings.n_estimators)
    if prepared.has_users_groups and settings.p_target < 1:
        table.check_groups()
    table = table.to(hardware)
    history = earlier.history if earlier else []
    steps_before = history[-1]["step"] if history else 0
    generator = torch.Generator(hardware.device).manual_seed(settings.seed + 1 + steps_before)
    scorer = params.get("scoring")
    scoring = None if scorer is None else Scoring(scorer, prepared.encoder, prepared.inputs)
    validation = Validation(table, settings, generator, scoring) if table.held_out.any() else None

    # Train.
    holds_out_newest = validation and settings.validation_split == "last" and prepared.inputs.X_val is None
    closing_share = CLOSING_SHARE if holds_out_newest else 0.0
    with hardware.autocast():
        schedule = _schedule(network, validation, settings, began, closing_share)
    net = NPTNet(
        network, settings, callbacks=_copies(params["skorch_callbacks"]), verbose=int(params["verbose"])
    )
    net.train(table, validation, schedule, generator)
    history = _extended(history, net)

    # Let the held-out rows choose the read-out, and calibrate the quantiles.
    if earlier and not prepared.stored.has_validation_rows:
        finished = Finish(earlier.read_out)  # since a member may have trained on the rows that it holds out
    else:
        with hardware.autocast():
            finished = finish(network, validation, settings) if validation else Finish()

    # In time order, train on those rows too: they are the nearest to what is to come.
    if closing_share:
        history[-1]["step"] += _close(net, table, generator)
    return _Trained(net, history, finished)


def _close(net: NPTNet, table: TrainingTable, generator: torch.Generator) -> int:
    """A short run on all rows, in which the held-out ones catch up. It returns its steps.

    Nothing guards it against overfitting, so it is sized by the weights that were kept, not the whole fit.
    """
    settings, kept_steps = net.settings, float(dict(net.callbacks_)["keep_best"].steps_.mean())
    n_steps = round(kept_steps * CLOSING_SHARE / (1 - CLOSING_SHARE))
    n_steps = min(n_steps, settings.max_steps - net.schedule_.step)
    if n_steps < 1:
        return 0
    settings = replace(settings, learning_rate=CLOSING_RATE * settings.learning_rate, planned_steps=n_steps)
    net.module_.quantile_head.requires_grad_(False)  # it has been calibrated
    closing = NPTNet(net.module_, settings, net.regularisation_.strength, callbacks=[], verbose=0)
    closing.train(table.with_held_out_rows(), None, Schedule(n_steps, n_steps), generator)
    return n_steps


def _choose_settings(
    params: Mapping[str, Any],
    schema: Schema,
    table: StoredTable,
    hardware: Hardware,
    earlier: FittedModel | None,
    seed: int,
) -> Settings:
    """A warm start keeps the network's shape."""
    kept = {}
    if earlier:
        kept = {name: getattr(earlier.settings, name) for name in ("architecture", *NETWORK_SETTINGS)}
        if "dropout" not in earlier.settings.adaptive and params["dropout"] == "auto":
            params = {**params, "dropout": kept["dropout"]}
        if changed := [name for name in kept if params.get(name, "auto") not in ("auto", kept[name])]:
            raise ValueError(
                f"warm_start=True continues the fitted network, so {', '.join(changed)} cannot change. "
                "Set it back, or set warm_start=False."
            )
    # Rows without labels fill at most half a batch, and those of X_val none of it.
    n_drawn = len(table.own) + min(len(table.own), int(table.rows.lacks_label.sum()))
    fixed = kept | {"device": str(hardware.device), "precision": hardware.precision, "seed": seed}
    return resolve(params, schema, n_drawn, **fixed)


def _initial_network(
    schema: Schema, table: StoredTable, settings: Settings, earlier: FittedModel | None
) -> Network:
    with drawing_from(torch.Generator().manual_seed(settings.seed)):
        network = copy.deepcopy(earlier.network) if earlier else build_network(settings, schema)
        if not earlier:
            network.adapt_to(table.rows)
    for weight in network.parameters():  # a callback may have frozen some; the empty ones only cause warnings
        weight.requires_grad_(weight.numel() > 0)
    return network


def _schedule(
    network: Network,
    validation: Validation | None,
    settings: Settings,
    began: float,
    closing_share: float,
) -> Schedule:
    """It leaves the closing steps their share of the steps and the time."""
    planned, most = (math.ceil((1 - closing_share) * n) for n in (settings.planned_steps, settings.max_steps))
    if settings.max_time is None:
        return Schedule(planned, most, steps_for_rows=settings.steps_for_rows)
    deadline = began + settings.max_time
    seconds = fit_validation_to_time(network, validation, settings, deadline) if validation else (0.0, 0.0)
    return Schedule(
        planned,
        most,
        deadline - closing_share * max(deadline - time.monotonic(), 0),
        *seconds,
        settings.steps_for_rows,
    )


def _copies(callbacks: Any) -> list[Any]:
    """A fit changes its callbacks, so it gets copies: shallow ones, since a logger may hold an open file."""
    return [
        (entry[0], copy.copy(entry[1])) if isinstance(entry, tuple | list) else copy.copy(entry)
        for entry in callbacks or []
    ]


def _extended(history: list[dict[str, Any]], net: NPTNet) -> list[dict[str, Any]]:
    done = history[-1] if history else {"epoch": 0, "step": 0}
    keys = ("epoch", "step", "train_loss", "valid_loss", "dur")
    epochs = [{key: epoch[key] for key in keys if key in epoch} for epoch in net.history]
    return history + [epoch | {key: epoch[key] + done[key] for key in ("epoch", "step")} for epoch in epochs]
