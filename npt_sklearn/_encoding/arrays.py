"""The arguments with one entry for each row, which are targets, weights and groups, as checked arrays."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .frames import as_frame, from_polars, library_of
from .values import factorize, object_array, sort_key

NEGLIGIBLE = 1e-8  # a share of a weight or a target that float32 cannot tell from none


def as_array(values: Any, name: str) -> np.ndarray:
    """An array of one or more dimensions, in which no value has been turned into another type's."""
    if sparse.issparse(values):
        raise TypeError(f"{name} is sparse. Pass {name}.toarray() instead.")
    if library_of(values) == "polars":
        values = as_frame(values) if hasattr(values, "columns") else from_polars(values)
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data.astype(object))
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return np.asarray(values.iloc[:, 0])[:, None]  # a frame would turn nullable integers into objects
    array = _from_list(values) if isinstance(values, list | tuple) else np.asarray(values)
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array or a list with one entry for each row; got {values!r:.80}.")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _from_list(values: Any) -> np.ndarray:
    exact = object_array(values)
    try:
        array = np.asarray(values)
    except ValueError:  # entries of different lengths
        return exact
    if array.ndim > 1:
        exact = np.array(values, dtype=object)
    # NumPy turns numbers among words into words, and large integers into floats.
    return array if array.dtype.kind not in "fSU" or (array.astype(object) == exact).all() else exact


def target_array(y: Any, name: str) -> np.ndarray:
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    array = as_array(y, name)
    if array.dtype.names:
        raise ValueError(
            f"{name} is a structured array, with the fields {array.dtype.names}. For events and their "
            "censored times, use NPTSurvival. Otherwise pass plain columns."
        )
    if array.size == 0 or array.ndim > 2:
        raise ValueError(
            f"{name} must have a value, or a row of values, for each row; got shape {array.shape}."
        )
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in {name}.")
    return array


def refuse_missing(missing: np.ndarray, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"Input {name} contains NaN, None or blank text in {missing.sum()} row(s), first in row "
            f"{missing.argmax()}. Drop the rows that have no label, or pass their features to fit as "
            "X_unlabeled."
        )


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
