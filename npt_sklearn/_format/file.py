"""A model in one safetensors file: its arrays as tensors, and all else as JSON in the metadata."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from .._atomic import write_atomically
from .._model.model import FittedModel
from .._packing import pack_value, unpack_value
from .._saved import State, restore
from .._settings import Settings
from .upgrade import VERSION, check_version, upgrade

_KEY = "npt_sklearn"
MAX_METADATA = 2**20  # characters. safetensors bounds its header, so a longer description goes in a tensor


def write_file(
    path: str | os.PathLike[str], estimator: str, params: Mapping[str, Any], model: FittedModel
) -> None:
    arrays: dict[str, np.ndarray] = {}
    packed = {name: _pack_parameter(value) for name, value in params.items()}
    whole = {"estimator": estimator, "params": packed, "model": model_state(model)}
    content = _lift_arrays(whole, "", arrays)
    envelope = {"version": VERSION, "sha256": _checksum(content, arrays), "content": content}
    description = json.dumps(envelope, allow_nan=False)
    if len(description) > MAX_METADATA:
        arrays[_KEY] = np.frombuffer(description.encode(), dtype=np.uint8)
        description = json.dumps({"version": VERSION})
    write_atomically(Path(path), safetensors.numpy.save(arrays, {_KEY: description}))


def read_file(
    path: str | os.PathLike[str], check_settings: Callable[[Mapping[str, Any]], None]
) -> tuple[str, dict[str, Any], FittedModel]:
    """The estimator's name, its parameters and its model."""
    description, arrays = _read(path)
    try:
        envelope = json.loads(arrays.pop(_KEY).tobytes() if _KEY in arrays else description)
        version = envelope["version"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _altered(path, "its description cannot be read") from error
    check_version(version)
    try:
        if _checksum(envelope["content"], arrays) != envelope["sha256"]:
            raise ValueError("its checksum does not match")
        if version != envelope["content"]["model"]["version"]:
            raise ValueError("its two versions differ")
        content = _lower_arrays(envelope["content"], arrays)
        params = {name: _unpack_parameter(value) for name, value in content["params"].items()}
        state = upgrade(content["model"])
        check_settings(vars(restore(Settings, state["settings"])))
        return content["estimator"], params, restore(FittedModel, state)
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can fail in any way, and each gets the same advice
        raise _altered(path, str(error).rstrip(".") or type(error).__name__) from error


def model_state(model: FittedModel) -> State:
    """What a file or a pickle holds of a model."""
    return {"version": VERSION} | model.get_state()


def _read(path: str | os.PathLike[str]) -> tuple[str, dict[str, np.ndarray]]:
    """Our entry in the metadata, and copies of the arrays."""
    try:
        # `open` is for its errors: safetensors calls an unreadable file missing, and a folder a device.
        with open(path, "rb"), safetensors.safe_open(path, "numpy") as file:
            description, names = (file.metadata() or {})[_KEY], file.keys()
            return description, {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, KeyError, TypeError, AttributeError) as error:  # or an unknown dtype
        raise ValueError(
            f"{path} is cut short, altered, or not a model saved by npt_sklearn's save(). Copy it again. "
            "If it is a pickle that you trust, open it with pickle or joblib."
        ) from error


def _altered(path: str | os.PathLike[str], reason: str) -> ValueError:
    return ValueError(f"{path} was altered or corrupted after it was saved: {reason}. Use another copy.")


def _checksum(content: Any, arrays: dict[str, np.ndarray]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([content, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _lift_arrays(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """Move each array of a nested value into `arrays`, and leave its name behind."""
    if isinstance(value, np.ndarray):
        arrays[name] = np.ascontiguousarray(value)
        return {"$array": name}
    if isinstance(value, dict):
        return {key: _lift_arrays(item, f"{name}/{key}", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_lift_arrays(item, f"{name}/{i}", arrays) for i, item in enumerate(value)]
    return value


def _lower_arrays(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, dict):
        if "$array" in value:
            return arrays[value["$array"]]
        return {key: _lower_arrays(item, arrays) for key, item in value.items()}
    return [_lower_arrays(item, arrays) for item in value] if isinstance(value, list) else value


def _pack_parameter(value: Any) -> dict[str, Any]:
    if isinstance(value, np.random.RandomState):  # the settings have the seed that it gave
        return {"value": None}
    if isinstance(value, Mapping):
        return {"dict": [pack_value(item) for item in value.items()]}
    if np.iterable(value) and not isinstance(value, str | tuple):
        return {"list": [pack_value(item) for item in value]}
    return {"value": pack_value(value)}


def _unpack_parameter(packed: dict[str, Any]) -> Any:
    if "value" in packed:
        return unpack_value(packed["value"])
    if "dict" in packed:
        return dict(map(unpack_value, packed["dict"]))
    return list(map(unpack_value, packed["list"]))
