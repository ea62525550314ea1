"""A `Model` as nested dicts of JSON values and numeric arrays, which name none of our classes.

A change to this layout, or to what a network computes from its weights, needs a new `VERSION` and a
migration in `model_from_state`.
"""

import dataclasses
from typing import Any

import numpy as np
import torch

from .._calibration import LEVELS
from .._encoding import ClassEncoder, TableEncoder, TargetScaler, pack_value, unpack_value
from .._examples import Coder, Examples
from .._model import Model
from .._parameters import check_parameters
from .._settings import Settings, build_network
from ..nn._layers import drawing_from
from ..nn._network import Network
from ..nn._rows import Rows, Schema

VERSION = 1


def check_version(version: Any) -> None:
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"The model was saved in format {version} by a newer npt_sklearn, and this one reads formats up "
            f"to {VERSION}. Upgrade npt_sklearn."
        )


def model_state(model: Model) -> dict[str, Any]:
    target, examples = model.coder.target, model.examples
    return {
        "version": VERSION,
        "settings": dataclasses.asdict(model.settings),
        "features": model.coder.features.get_state(),
        "classes": target.get_state() if isinstance(target, ClassEncoder) else None,
        "targets": target.get_state() if isinstance(target, TargetScaler) else None,
        "network": {name: tensor.cpu().numpy() for name, tensor in model.network.state_dict().items()},
        "numbers": examples.rows.numbers.numpy(),
        "levels": examples.rows.levels.numpy(),
        "labels": examples.rows.labels.numpy(),
        "weights": examples.weights.numpy(),
        "positions": examples.positions.numpy(),
        "n_given": examples.n_given,
        "label_range": model.label_range,
        "calibration": model.calibration,
        "history": [{key: pack_value(value) for key, value in epoch.items()} for epoch in model.history],
    }


def model_from_state(state: dict[str, Any]) -> Model:
    """Every size is compared with the arrays that are really there before anything is built from it."""
    check_version(state["version"])
    check_parameters(state["settings"])
    settings = Settings(**state["settings"])
    target: ClassEncoder | TargetScaler | None = None
    if state["classes"] is not None:
        target = ClassEncoder.from_state(state["classes"])
    elif state["targets"] is not None:
        target = TargetScaler.from_state(state["targets"])
    coder = Coder(TableEncoder.from_state(state["features"]), target)
    schema = coder.schema
    calibrated = state["calibration"] is not None
    return Model(
        coder,
        settings,
        _network(state["network"], schema, settings),
        _examples(state, schema),
        _array(state, "label_range", np.float32, (2, schema.n_outputs)),
        _array(state, "calibration", np.float64, (schema.n_outputs, len(LEVELS))) if calibrated else None,
        [{key: unpack_value(value) for key, value in epoch.items()} for epoch in state["history"]],
    )


def _network(arrays: dict[str, np.ndarray], schema: Schema, settings: Settings) -> Network:
    if settings.n_layers > len(arrays):
        raise ValueError(f"It claims {settings.n_layers} layers, but has weights for far fewer.")
    with torch.device("meta"):
        shapes = {name: tensor.shape for name, tensor in build_network(settings, schema).state_dict().items()}
    dtype = np.float64 if settings.precision == "float64" else np.float32
    weights = {name: torch.from_numpy(_array(arrays, name, dtype, shape)) for name, shape in shapes.items()}
    with drawing_from(torch.Generator()):
        network = build_network(settings, schema)
    network.load_state_dict(weights, assign=True)
    return network.eval()


def _examples(state: dict[str, Any], schema: Schema) -> Examples:
    n_rows = len(state["weights"])
    numbers = _array(state, "numbers", np.float32, (n_rows, schema.n_numbers, 3))
    levels = _array(state, "levels", np.int64, (n_rows, len(schema.level_counts)))
    labels = _array(state, "labels", np.float32, (n_rows, schema.n_outputs))
    if not n_rows or (levels < 0).any() or (levels > schema.level_counts).any():
        raise ValueError("It has no training rows, or rows with levels that their columns lack.")
    return Examples(
        Rows(*map(torch.from_numpy, (numbers, levels, labels))),
        torch.from_numpy(_array(state, "weights", np.float32, (n_rows,))),
        torch.from_numpy(_array(state, "positions", np.int64, (n_rows,))),
        int(state["n_given"]),
    )


def _array(state: dict[str, Any], name: str, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    """A copy, since joblib may hand over read-only memory maps."""
    array = state[name]
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.shape != shape:
        raise ValueError(f"Its {name} should be an array of {np.dtype(dtype)} with shape {tuple(shape)}.")
    return np.array(array)
