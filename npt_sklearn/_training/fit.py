"""The whole of a fit, as one list of steps."""

import copy
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch
from sklearn.utils import check_random_state

from .._encoding import TableEncoder
from .._hardware import Hardware
from .._networks.network import Network
from .._networks.rows import Schema
from .._prediction.memory import check_memory
from .._prediction.model import FittedModel, label_range
from .._prediction.read_out import ReadOut
from .._prediction.table import RowEncoder, StoredTable
from .._settings import NETWORK_SETTINGS, Settings, build_network, resolve
from ..nn._layers import drawing_from
from .finishing import finish
from .inputs import FitInputs
from .net import NPTNet
from .schedule import Schedule
from .table import TrainingTable
from .timing import estimate_seconds
from .validation import Validation


def fit(
    inputs: FitInputs,
    params: Mapping[str, Any],
    fit_target: Callable[[Any], Any],
    earlier: FittedModel | None,
) -> tuple[FittedModel, NPTNet]:
    """`earlier` is the model that a warm start continues."""
    began = time.monotonic()
    hardware = Hardware.resolve(params["device"], params["precision"], training=True)

    # Encode the table.
    encoder = earlier.encoder if earlier else _fit_encoder(inputs, params, fit_target)
    stored, schema = inputs.encode(encoder, params.get("class_weight")), encoder.schema

    # Choose the sizes, and the rows that each member holds out.
    settings = _choose_settings(params, schema, stored, hardware, earlier)
    check_memory(schema, settings, len(stored), hardware, training=True)
    table = TrainingTable.split(stored, inputs.groups, settings, schema.classify).to(hardware)

    # Train.
    history = earlier.history if earlier else []
    steps_before = history[-1]["step"] if history else 0
    generator = torch.Generator(hardware.device).manual_seed(settings.seed + 1 + steps_before)
    network = _initial_network(schema, stored, settings, earlier).to(hardware.device, hardware.dtype)
    validation = Validation(table, settings, generator) if table.held_out.any() else None
    with hardware.autocast():
        schedule = _schedule(network, table, validation, settings, began)
    net = NPTNet(
        network, settings, callbacks=_copies(params["skorch_callbacks"]), verbose=int(params["verbose"])
    )
    net.train(table, validation, schedule, generator)

    # Let the held-out rows choose the read-out, and calibrate the quantiles.
    with hardware.autocast():
        read_out, calibration = finish(network, validation, settings) if validation else (ReadOut(), None)
    if earlier and not stored.has_validation_rows:  # a member may have trained on the rows that it holds out
        read_out, calibration = earlier.read_out, None
    labels = label_range(stored.rows, earlier.label_range if earlier else None)
    history = _extended(history, net)
    return FittedModel(encoder, settings, network, stored, labels, calibration, history, read_out), net


def _fit_encoder(
    inputs: FitInputs, params: Mapping[str, Any], fit_target: Callable[[Any], Any]
) -> RowEncoder:
    target = fit_target(inputs.y)
    return RowEncoder(TableEncoder.fit(inputs.frame, params["categorical_features"]), target)


def _choose_settings(
    params: Mapping[str, Any],
    schema: Schema,
    table: StoredTable,
    hardware: Hardware,
    earlier: FittedModel | None,
) -> Settings:
    """A warm start keeps the network's shape, and the seed, so that members hold out the same rows."""
    if earlier is None:
        # With None, NumPy's global state decides the seed, as everywhere in scikit-learn.
        seed, kept = int(check_random_state(params["random_state"]).randint(2**31)), {}
    else:
        seed = earlier.settings.seed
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
    network: Network, table: TrainingTable, validation: Validation | None, settings: Settings, began: float
) -> Schedule:
    if settings.max_time is None:
        return Schedule(settings.planned_steps, settings.max_steps)
    seconds = estimate_seconds(network, table, len(validation.context) if validation else 0, settings)
    return Schedule(settings.planned_steps, settings.max_steps, began + settings.max_time, *seconds)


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
