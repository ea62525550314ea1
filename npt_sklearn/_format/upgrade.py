"""From any earlier format to the current one. Values are spelt out, so no new default reaches them."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from .._legacy.model import OldModel
from .._legacy.notation import OneUnit
from .._legacy.read_out import LocalReadOut
from .._packing import pack_value, unpack_value
from .._saved import State

VERSION = 4

#: For each parameter that a release has lacked, the value that keeps its behaviour.
ADDED_PARAMETERS: dict[str, Any] = {
    "effort": 1.0,
    "text_features": "auto",
    "scoring": None,
    "loss": "squared_error",
    "tweedie_power": 1.5,
    "time_feature": "auto",
    "monotonic_cst": None,
    "known_ahead": None,
    "quantile": None,
    "offset_feature": None,
    "series_features": "auto",
    "horizon": "auto",
}


def check_version(version: Any) -> None:
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"The model was saved in format {version} by a newer npt_sklearn, and this one reads formats up "
            f"to {VERSION}. Upgrade npt_sklearn."
        )


def upgrade(state: State) -> State:
    """The state of a model in the current format. The one given is left as it is."""
    check_version(state["version"])
    for version in range(state["version"], VERSION):
        state = _STEPS[version](state) | {"version": version + 1}
    return state


def upgrade_parameters(given: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Add those of an estimator's parameters, `names`, that it did not yet have when it was stored."""
    return {name: value for name, value in ADDED_PARAMETERS.items() if name in names} | dict(given)


def _from_format_1(state: State) -> State:
    constants = {
        "min_row_width": 0,
        "hidden_ratio": 2,
        "layer_norm": True,
        "scaled_heads": False,
        "read_out_rows": 0,
        "has_peers": True,
        "peer_group": 128,
        "peer_gain": 0.1,
        "scale_rate": 6.0,
        "logit_limit": 30.0,
        "region_overlap": 2,
        "district_size": 0,
        "draws_in_full_cells": False,
        "kmeans_rows": 16_384,
        "kmeans_steps": 8,
    }
    renamed = {
        "trust": "vote_scale",
        "spread.weight": "quantile_head.weight",
        "spread.bias": "quantile_head.bias",
    }
    network = {renamed.get(name, name): weights for name, weights in state["network"].items()}
    if "basis.gain" in network:
        network |= _basis_of_format_1(network)
    added = {
        "effort": 1.0,
        "planned_steps": state["settings"]["max_steps"],
        "steps_for_rows": 0,
        "adaptive": [],
        "constants": constants,
    }
    return state | {
        "settings": state["settings"] | added,
        "features": _features_of_format_1(state["features"]),
        "targets": state["targets"] and _targets_of_format_1(state["targets"]),
        "trend": None,
        "matching": None,
        "network": network,
        "read_out": {"share": 0.0, "ridge": 1.0, "sharpness": 1.0, "offsets": []},
        "held_out": None,
        "weight_scales": _weight_scales_of_format_1(state),
        "usual_weight": 1.0,
    }


def _features_of_format_1(features: State) -> State:
    plain = {"prefix": "", "suffix": "", "decimal": "", "date_format": ""}
    quantity = {"type": "quantity", "identifier": None, "notation": plain, "lenient": False}
    vocabulary = {"type": "vocabulary", "identifier": None, "folds_spelling": False}
    columns = [column | (quantity if "measure" in column else vocabulary) for column in features["columns"]]
    return features | {"columns": columns, "scaler": features["scaler"] | {"margin": 3.0}}


def _targets_of_format_1(targets: State) -> State:
    """Answers could have either sign."""
    extremes = np.tile([[-1.0], [1.0]], len(targets["exponents"]))
    return targets | {"loss": {"name": "squared_error", "power": 0.0}, "extremes": extremes}


def _weight_scales_of_format_1(state: State) -> np.ndarray:
    """Their unit was not kept, so a weight of 1 stands for the mean stored one, of all rows or of a class."""
    if state["classes"] is None:
        return np.ones(1)
    labels = np.nan_to_num(state["labels"]).astype(np.float64)
    return np.where(labels.any(0), state["weights"] @ labels / labels.sum(0).clip(1), 1)


def _basis_of_format_1(network: State) -> State:
    """All columns shared one basis, which was stored as its frequencies and the starts of its ramps."""
    n_columns, gain = network["cells.weight"].shape[1], network["basis.gain"]
    mixing = np.zeros((43, 4), gain.dtype)  # from the mask bit, the value, the rank and 1
    mixing[[0, 1, 2], [0, 1, 2]] = 1, 1, 3.5
    mixing[3:19, 1], mixing[3:11, 3] = np.tile(network["basis.frequencies"][:, 0], 2), np.pi / 2
    mixing[19:, 2], mixing[19:, 3] = 24, -network["basis.ramp_starts"][:, 0]
    return {
        "basis.mixing": np.broadcast_to(mixing, (n_columns, 43, 4)),
        "basis.gain": np.broadcast_to(gain, (len(gain), n_columns, 1, 43)),
        "basis.is_step": np.zeros((n_columns, 1, 43), gain.dtype),
    }


def _from_format_2(state: State) -> State:
    """Each part now has its own entry, with the fields of its class. Regions were not stored."""
    settings, held_out, matching = state["settings"], state["held_out"], state["matching"]
    read_out = {"kernels": [], "shares": [state["read_out"]["share"]], "n_rows": 0, "type": LocalReadOut.tag}
    weights = state["network"].items()
    return state | {
        "type": OldModel.tag,
        "encoder": _encoder_of_format_2(state),
        "settings": {"rewinds": False} | settings | {"constants": settings["constants"] | {"solved_rows": 0}},
        "network": {re.sub(r"^readings\.", "target_encodings.", name): each for name, each in weights},
        "table": _with_rows(state),
        "statistics": matching and {"coefficients": matching["coefficients"]},
        "read_out": state["read_out"] | read_out,
        "calibration": {"scores": state["calibration"]},
        "spreading_guard": held_out and _with_rows(held_out) | {"max_class_shift": None},
        "regions": None,
    }


def _with_rows(state: State) -> State:
    names = "numbers", "levels", "labels", "ids", "text_scores"
    return state | {"rows": {name: state.get(name) for name in names}}


def _encoder_of_format_2(state: State) -> State:
    classes, targets, matching, trend = (state[name] for name in ("classes", "targets", "matching", "trend"))
    columns = [_column_of_format_2(column) for column in state["features"]["columns"]]
    if matching:
        coded = [each for each in columns if each["type"] == "vocabulary" and not each["ignored"]]
        counts = [len(each["levels"]) + bool(each["is_open"] or each["rare"]) for each in coded]
        link = "log of means" if matching["link"] == "log" else matching["link"]
        matching = matching | {
            "link": link,
            "level_counts": counts,
            "max_label": None,
            "monotone_slopes": None,
        }
    unscaled = trend and np.tile(np.array([[0], [1]], np.float32), len(trend["slopes"]))
    return {
        "features": state["features"] | {"columns": columns},
        "target": classes | {"type": "classes"} if classes else targets and targets | {"type": "numbers"},
        "trend": trend and trend | {"moments": unscaled, "undated": 0.0},
        "target_encoder": matching,
        "pooling": None,
    }


def _column_of_format_2(column: State) -> State:
    """Dates had one format, and no vector was read as a gap."""
    if identifier := column["identifier"]:
        contested = list(map(pack_value, identifier["contested"].tolist()))
        column = column | {"identifier": {"contested": contested}}
    if column["type"] == "vector":
        return column | {"length": column["n_numbers"], "lenient": False}
    if column["type"] != "quantity":
        return column
    formats = [column["notation"]["date_format"]] if column["notation"]["date_format"] else []
    notation = column["notation"] | {"formats": formats, "epoch_unit": ""}
    return column | {"notation": notation, "junk": 0.0, "direction": 0}


def _from_format_3(state: State) -> State:
    encoder, guard, read_out = state["encoder"], state["spreading_guard"], state["read_out"]
    losses = [unpack_value(epoch["valid_loss"]) for epoch in state["history"] if "valid_loss" in epoch]
    has_numbers = encoder["target"] is not None and encoder["target"]["type"] != "classes"
    return state | {
        "encoder": _encoder_of_format_3(encoder),
        "table": _with_rows_of_format_3(state["table"]),
        "spreading_guard": guard and _with_rows_of_format_3(guard),
        "regions": state["regions"] and state["regions"] | {"cuts": []},
        "read_out": read_out | {"kernels": [kernel | {"is_quick": False} for kernel in read_out["kernels"]]},
        "calibration": state["calibration"] | {"extent": None, "factors": []},
        "best_score": pack_value(min(losses, default=None)),
        "label_range": state["label_range"] if has_numbers else None,  # Only numbers were bounded by it.
        "seen": None,
        "entity_keys": [],
        "for_new_entities": None,
    }


def _encoder_of_format_3(encoder: State) -> State:
    """Beside a trend, a label without a time was dropped."""
    features, trend, pooling = encoder["features"], encoder["trend"], encoder["pooling"]
    matching = encoder["target_encoder"]
    return encoder | {
        "features": features | {"columns": list(map(_column_of_format_3, features["columns"]))},
        "target": _target_of_format_3(encoder["target"]),
        "trend": trend and trend | {"undated_weight": float(not trend["slopes"].any())},
        "pooling": pooling and pooling | {"trained_rows": np.empty((2, 0), np.int64)},
        "target_encoder": matching and matching | {"number_scale": 1.0, "n_gram_scale": 1.0},
        "history": None,
        "offset": None,
    }


def _with_rows_of_format_3(part: State) -> State:
    return part | {"rows": part["rows"] | {"offsets": None, "dates": None, "baseline": None}}


def _column_of_format_3(column: State) -> State:
    """A cell had one unit, the calendar was UTC's, and children were neither cut in time nor hashed."""
    if column["type"] == "set":
        fields = [[name, _column_of_format_3(field)] for name, field in column["fields"]]
        clock = column["clock"] and [column["clock"][0], _column_of_format_3(column["clock"][1])]
        return column | {"fields": fields, "clock": clock, "cut_by": [], "profile": None}
    if column["type"] == "quantity":
        old = column["notation"]
        pattern = f"{old['prefix']}#{' ' * old['suffix'][:1].isalpha()}{old['suffix']}"
        differs = old["decimal"] or (column["measure"] == "duration" and column["lenient"])
        notation = old | {"patterns": [pattern], "type": OneUnit.tag if differs else None}
        return column | {"zone": "", "notation": notation}
    added: dict[str, State] = {"vocabulary": {"hasher": None}, "vector": {"printed": False}}
    return column | added.get(column["type"], {})


def _target_of_format_3(target: State | None) -> State:
    """Each loss is now a kind of target."""
    if target is None or target["type"] == "classes":
        return target or {"type": "none"}
    loss, kind = target["loss"], "median" if target["loss"]["name"] == "absolute_error" else "numbers"
    if loss["power"]:
        kind = "narrow tweedie" if target["moments"][0].any() else "tweedie"
    piles = np.zeros(target["extremes"].shape, dtype=bool)
    return target | {
        "type": kind,
        "piles": piles,
        "is_count": False,
        "loss": loss["name"],
        "parameter": loss["power"],
    }


_STEPS: dict[int, Callable[[State], State]] = {1: _from_format_1, 2: _from_format_2, 3: _from_format_3}
