"""Checks `sample_weight` and `groups`."""

from typing import Any

import numpy as np

from .arrays import as_array
from .values import factorize, object_array, sort_key


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """A float64 copy of the weights. None gives ones, and a single number goes to every row."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.full(n_rows, sample_weight)
    array = as_array(sample_weight, "sample_weight")
    _check_shape(array, n_rows, "sample_weight")
    if array.dtype.kind not in "biufO":
        raise ValueError(f"sample_weight must hold real numbers; got dtype {array.dtype}.")
    try:
        weights = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"sample_weight must hold a real number for every row: {error}") from None
    if not np.isfinite(weights).all():
        raise ValueError("sample_weight contains NaN or infinity. To leave a row out, give it weight 0.")
    if (weights < 0).any():
        raise ValueError(
            f"sample_weight must not be negative; got {weights.min()} in row {weights.argmin()}."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for every row. At least one weight must be positive.")
    return weights


def encode_groups(groups: Any, n_rows: int) -> np.ndarray:
    """int64 codes from 0, in the order of the groups' values."""
    is_tuples = isinstance(groups, list) and any(isinstance(group, tuple) for group in groups)
    array = object_array(groups) if is_tuples else as_array(groups, "groups")
    array = array[:, 0] if array.shape[1:] == (1,) else array
    _check_shape(array, n_rows, "groups")
    codes, values = factorize(array)
    if (codes < 0).any():
        raise ValueError(
            f"groups is missing (NaN or None) in {np.sum(codes < 0)} row(s), first in row {codes.argmin()}. "
            "Give each such row a group, if need be one of its own."
        )
    order = sorted(range(len(values)), key=lambda i: sort_key(values[i]))
    return np.argsort(order).astype(np.int64)[codes]


def _check_shape(array: np.ndarray, n_rows: int, name: str) -> None:
    if array.shape != (n_rows,):
        raise ValueError(f"{name} needs one entry for each row of X, shape ({n_rows},); got {array.shape}.")
