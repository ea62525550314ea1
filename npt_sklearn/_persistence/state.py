"""A `FittedModel` as nested dicts of JSON values and numeric arrays, which name none of our classes."""

import dataclasses
from typing import Any

import numpy as np
import torch

from .._encoding import ClassEncoder, TableEncoder, TargetScaler, pack_value, unpack_value
from .._networks.constants import Constants
from .._networks.network import Network
from .._networks.rows import Rows, Schema
from .._prediction.calibration import LEVELS
from .._prediction.matching import Matches, MatchPlan
from .._prediction.model import FittedModel
from .._prediction.read_out import ReadOut
from .._prediction.spreading import HeldOut
from .._prediction.table import RowEncoder, StoredTable
from .._prediction.trend import Trend
from .._settings import Settings, build_network
from ..nn._layers import drawing_from
from .upgrade import VERSION


def model_state(model: FittedModel) -> dict[str, Any]:
    target, table = model.encoder.target, model.table
    return {
        "version": VERSION,
        "settings": dataclasses.asdict(model.settings),
        "features": model.encoder.features.get_state(),
        "classes": target.get_state() if isinstance(target, ClassEncoder) else None,
        "targets": target.get_state() if isinstance(target, TargetScaler) else None,
        "network": {name: tensor.cpu().numpy() for name, tensor in model.network.state_dict().items()},
        "trend": model.encoder.trend and dataclasses.asdict(model.encoder.trend),
        "matching": model.matches and _matching_state(model.matches),
        **{name: field.numpy() for name, field in table.rows.fields.items()},
        "weights": table.weights.numpy(),
        "positions": table.positions.numpy(),
        "n_given": table.n_given,
        "weight_scales": table.weight_scales.numpy(),
        "usual_weight": table.usual_weight,
        "held_out": model.held_out and _held_out_state(model.held_out),
        "label_range": model.label_range,
        "calibration": model.calibration,
        "read_out": dataclasses.asdict(model.read_out),
        "history": [{key: pack_value(value) for key, value in epoch.items()} for epoch in model.history],
    }


def model_from_state(state: dict[str, Any]) -> FittedModel:
    """Every size is compared with the arrays that are really there before anything is built from it."""
    given = state["settings"]
    settings = Settings(
        **given | {"adaptive": tuple(given["adaptive"]), "constants": Constants(**given["constants"])}
    )
    target: ClassEncoder | TargetScaler | None = None
    if state["classes"] is not None:
        target = ClassEncoder.from_state(state["classes"])
    elif state["targets"] is not None:
        target = TargetScaler.from_state(state["targets"])
    encoder = RowEncoder(TableEncoder.from_state(state["features"]), target)
    encoder = dataclasses.replace(
        encoder, trend=_trend(state["trend"], encoder), matching=_match_plan(state["matching"], encoder)
    )
    schema, table = encoder.schema, _table(state, encoder)
    calibrated = state["calibration"] is not None
    return FittedModel(
        encoder,
        settings,
        _network(state["network"], schema, settings),
        table,
        _array(state, "label_range", np.float32, (2, schema.n_outputs)),
        _array(state, "calibration", np.float64, (schema.n_outputs, len(LEVELS))) if calibrated else None,
        [{key: unpack_value(value) for key, value in epoch.items()} for epoch in state["history"]],
        _read_out(state["read_out"], schema),
        _held_out(state["held_out"], schema, settings),
        _matches(state["matching"], table, encoder),
    )


def _read_out(state: dict[str, Any], schema: Schema) -> ReadOut:
    offsets = tuple(map(float, state["offsets"]))
    if len(offsets) not in (0, schema.n_outputs):
        raise ValueError("Its read-out does not have an offset for each class.")
    return ReadOut(state["share"], state["ridge"], state["sharpness"], offsets)


def _held_out_state(held_out: HeldOut) -> dict[str, Any]:
    tensors = held_out.rows.fields | {"weights": held_out.weights, "answers": held_out.answers}
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def _held_out(state: dict[str, Any] | None, schema: Schema, settings: Settings) -> HeldOut | None:
    if state is None:
        return None
    shape = settings.n_estimators, state["weights"].shape[-1]
    weights, answers = (
        _array(state, "weights", np.float32, shape),
        _array(state, "answers", np.float32, (*shape, schema.n_outputs)),
    )
    return HeldOut(_rows(state, schema, shape), torch.from_numpy(weights), torch.from_numpy(answers))


def _rows(state: dict[str, Any], schema: Schema, shape: tuple[int, ...]) -> Rows:
    numbers = _array(state, "numbers", np.float32, (*shape, schema.n_numbers, 3))
    levels = _array(state, "levels", np.int64, (*shape, len(schema.level_counts)))
    labels = _array(state, "labels", np.float32, (*shape, schema.n_outputs))
    if not all(shape) or (levels < 0).any() or (levels > schema.level_counts).any():
        raise ValueError("It has no training rows, or rows with levels that their columns lack.")
    return Rows(*map(torch.from_numpy, (numbers, levels, labels)))


def _trend(state: dict[str, Any] | None, encoder: RowEncoder) -> Trend | None:
    if state is None:
        return None
    if state["number"] not in range(encoder.schema.n_numbers):
        raise ValueError("Its trend follows a column that it lacks.")
    slopes = _array(state, "slopes", np.float32, (encoder.schema.n_outputs,))
    return Trend(state["number"], slopes, bool(state["in_logs"]), _array(state, "limits", np.float32, (2,)))


def _matching_state(matches: Matches) -> dict[str, Any]:
    """The sums are made again from the rows, exactly. The ridge's solver might give other digits."""
    plan = vars(matches.plan) | {"coefficients": matches.coefficients}
    return {
        name: v.numpy() if isinstance(v, torch.Tensor) else v
        for name, v in plan.items()
        if name != "level_counts"
    }


def _match_plan(state: dict[str, Any] | None, encoder: RowEncoder) -> MatchPlan | None:
    features = encoder.features
    if state is None:
        return None
    n_keys, width = len(state["keys"]), state["projection"].shape[-1]
    n_readings = width * (2 + len(features.term_counts) + n_keys) + n_keys
    keys = _array(state, "keys", np.int64, (n_keys, 2))
    if ((keys < 0) | (keys >= features.n_ids + len(features.level_counts))).any():
        raise ValueError("It matches rows by columns that it lacks.")
    shapes = {
        "variances": (n_keys,),
        "projection": (encoder.schema.n_outputs, width),
        "text_weights": (sum(features.term_counts), width),
        "moments": (2, n_readings),
    }
    return MatchPlan(
        keys=torch.from_numpy(keys),
        ridge=float(state["ridge"]),
        limit=float(state["limit"]),
        level_counts=features.level_counts,
        link=str(state["link"]),
        **{name: torch.from_numpy(_array(state, name, np.float32, shape)) for name, shape in shapes.items()},
    )


def _matches(state: dict[str, Any] | None, table: StoredTable, encoder: RowEncoder) -> Matches | None:
    matches = table.matches(encoder, solve=False)
    if matches is None or state is None:
        return None
    coefficients = _array(state, "coefficients", np.float32, matches.coefficients.shape)
    return dataclasses.replace(matches, coefficients=torch.from_numpy(coefficients))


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


def _table(state: dict[str, Any], encoder: RowEncoder) -> StoredTable:
    schema, n_rows = encoder.schema, len(state["weights"])
    n_scales = schema.n_outputs if schema.classify and len(state["weight_scales"]) > 1 else 1
    fields = []
    if encoder.features.n_ids or encoder.features.term_counts:
        fields.append(_array(state, "ids", np.int64, (n_rows, encoder.features.n_ids)))
    if encoder.matching:
        shape = n_rows, len(encoder.features.term_counts), encoder.matching.projection.shape[1]
        fields.append(_array(state, "text_scores", np.float32, shape))
    return StoredTable(
        Rows(*_rows(state, schema, (n_rows,)).fields.values(), *map(torch.from_numpy, fields)),
        torch.from_numpy(_array(state, "weights", np.float32, (n_rows,))),
        torch.from_numpy(_array(state, "positions", np.int64, (n_rows,))),
        int(state["n_given"]),
        torch.from_numpy(_array(state, "weight_scales", np.float64, (n_scales,))),
        float(state["usual_weight"]),
    )


def _array(state: dict[str, Any], name: str, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    """A copy, since joblib may hand over read-only memory maps."""
    array = state[name]
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.shape != shape:
        raise ValueError(f"Its {name} should be an array of {np.dtype(dtype)} with shape {tuple(shape)}.")
    return np.array(array, order="C")
