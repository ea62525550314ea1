"""Targets, weights and groups as arrays, with their values as they were."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .frames import as_frame, from_polars, library_of
from .values import object_array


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
