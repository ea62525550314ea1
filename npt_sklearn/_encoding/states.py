"""Reads the parts of a saved state, which may be a stranger's."""

from typing import Any, TypeVar

import numpy as np

from .tagging import unpack_value

T = TypeVar("T")


def saved(state: Any, key: str, expected: type[T]) -> T:
    if not isinstance(state, dict):
        raise TypeError(f"The saved state that holds {key!r} must be a dict; got {type(state).__name__}.")
    value = state[key]
    if not isinstance(value, expected):
        raise TypeError(f"The saved {key!r} must be of type {expected.__name__}; got {type(value).__name__}.")
    return value


def saved_values(state: Any, key: str) -> list[Any]:
    return [unpack_value(packed) for packed in saved(state, key, list)]


def saved_array(state: Any, key: str, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    """A copy, so that later changes to the state do not reach the encoder."""
    array = saved(state, key, np.ndarray)
    if array.dtype != dtype or array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"The saved {key!r} must be a finite array of {dtype.__name__} with shape {shape}.")
    return np.array(array)
