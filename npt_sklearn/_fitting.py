"""From checked arguments to a trained `Model`."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state

from ._calibration import ENSEMBLE_SHRINK, calibrate
from ._examples import Coder, Examples, RawExamples
from ._hardware import Hardware
from ._model import Model, label_range
from ._settings import SIZE_PARAMETERS, Settings, build_network, resolve
from ._training import NPTNet, TrainingTable, hold_out
from .nn._layers import drawing_from
from .nn._network import Network

_SHAPE = ("architecture", *SIZE_PARAMETERS)
_HISTORY = ("epoch", "step", "train_loss", "valid_loss", "dur")


def choose_settings(
    params: Mapping[str, Any], coder: Coder, examples: Examples, hardware: Hardware, earlier: Model | None
) -> Settings:
    """A warm start keeps the network's shape, and the seed, so that members hold out the same rows."""
    if earlier is None:
        # With None, NumPy's global state decides the seed, as everywhere in scikit-learn.
        seed = int(check_random_state(params["random_state"]).randint(2**31))
    else:
        seed, shape = earlier.settings.seed, {name: getattr(earlier.settings, name) for name in _SHAPE}
        if changed := [name for name in _SHAPE if params[name] not in ("auto", shape[name])]:
            raise ValueError(
                f"warm_start=True continues the fitted network, so {', '.join(changed)} cannot change. "
                "Set it back, or set warm_start=False."
            )
        params = {**params, **shape}
    # Rows without labels fill at most half a batch, and those of X_val none of it.
    n_unlabelled = int(examples.rows.lacks_label.sum())
    n_drawn = len(examples.own) + min(len(examples.own), n_unlabelled)
    return resolve(
        params, coder.schema, n_drawn, device=str(hardware.device), precision=hardware.precision, seed=seed
    )


def training_table(raw: RawExamples, examples: Examples, settings: Settings, classify: bool) -> TrainingTable:
    """Members hold out X_val if there is one, and otherwise rows of X."""
    n_rows = len(raw.frame)
    held_out = examples.rows.labelled.repeat(settings.n_estimators, 1)
    held_out[:, :n_rows] = False
    if not held_out.any():
        classes = examples.rows.labels[:n_rows].argmax(1).numpy() if classify else np.zeros(n_rows, dtype=int)
        held_out[:, :n_rows] = hold_out(classes, raw.groups, settings)
    groups = torch.arange(len(examples))
    if raw.groups is not None:
        groups[:n_rows] = torch.from_numpy(raw.groups)
        if settings.p_target < 1 and any(
            len(groups[:n_rows][~held[:n_rows]].unique()) < 2 for held in held_out
        ):
            raise ValueError(
                f"groups has {raw.groups.max() + 1} distinct values, which leaves under two to train on. "
                "A row learns from the labels of other groups, so give more groups, hold out fewer "
                "(validation_fraction, X_val), or leave out groups."
            )
    return TrainingTable(examples.rows, examples.weights, groups, held_out)


def make_net(network: Network, settings: Settings, callbacks: Any = None, verbose: int = 0) -> NPTNet:
    """A fit changes its callbacks, so it gets copies: shallow ones, since a logger may hold an open file."""
    copies = [
        (entry[0], copy.copy(entry[1])) if isinstance(entry, tuple | list) else copy.copy(entry)
        for entry in callbacks or []
    ]
    return NPTNet(network, settings, callbacks=copies, device=str(network.device), verbose=int(verbose))


def initial_network(coder: Coder, settings: Settings, hardware: Hardware, earlier: Model | None) -> Network:
    with drawing_from(torch.Generator().manual_seed(settings.seed)):
        network = build_network(settings, coder.schema) if earlier is None else copy.deepcopy(earlier.network)
    for weight in network.parameters():  # a callback may have frozen some; the empty ones only cause warnings
        weight.requires_grad_(weight.numel() > 0)
    return network.to(hardware.device, hardware.dtype)


def train(
    net: NPTNet,
    table: TrainingTable,
    coder: Coder,
    examples: Examples,
    deadline: float | None,
    earlier: Model | None,
) -> Model:
    history = [] if earlier is None else earlier.history
    done = history[-1] if history else {"epoch": 0, "step": 0}
    generator = torch.Generator(net.device).manual_seed(net.settings.seed + 1 + done["step"])
    net.train(table, generator, deadline)

    epochs = [{key: epoch[key] for key in _HISTORY if key in epoch} for epoch in net.history]
    epochs = [epoch | {key: epoch[key] + done[key] for key in ("epoch", "step")} for epoch in epochs]
    labels = label_range(examples.rows, None if earlier is None else earlier.label_range)
    model = Model(coder, net.settings, net.module_, examples, labels, None, history + epochs)
    validation, net.validation_ = net.validation_, None
    # After a warm start, a member may have trained on the rows of X that it now holds out.
    unseen = earlier is None or examples.has_validation_rows
    if validation is None or not net.module_.has_quantiles or not unseen:
        return model
    with torch.no_grad(), net.hardware_.autocast():
        knots, held = net.module_.quantiles(validation.predict(net.module_)), validation.weights > 0
    n_distinct = min(int(table.held_out.any(0).sum()), int(held.sum()))  # members may hold out the same rows
    calibration = calibrate(knots[held], validation.truth.labels[held], validation.weights[held], n_distinct)
    if net.settings.n_estimators > 1:
        calibration *= ENSEMBLE_SHRINK
    return replace(model, calibration=calibration)
