"""Writes an imputer's values back: into a column's own dtype, and the table into its own container."""

import sys
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .frames import from_columns, library_of
from .values import NUMBER_TYPES, object_array


def put_in_gaps(column: pd.Series, gaps: np.ndarray, values: list[Any]) -> pd.Series:
    """Keeps the dtype if it can hold the values. An all-NaN float column, for one, cannot hold words."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = set(column.cat.categories)
        column = column.cat.add_categories([value for value in dict.fromkeys(values) if value not in known])
    cells: Any = column.array.copy()
    try:
        cells[gaps] = _cast(values, column.dtype)
    except (TypeError, ValueError, OverflowError, NotImplementedError):
        cells = object_array(column.tolist())
        cells[gaps] = object_array(values)
        return pd.Series(cells, dtype=object).infer_objects()
    return pd.Series(cells, dtype=column.dtype)


def _cast(values: list[Any], dtype: Any) -> Any:
    if pd.api.types.is_object_dtype(dtype) or isinstance(dtype, pd.CategoricalDtype):
        return object_array(values)
    if pd.api.types.is_string_dtype(dtype):
        values = [value if isinstance(value, str | bytes) else str(value) for value in values]
    elif dtype.kind in "biuf" and not all(isinstance(value, NUMBER_TYPES) for value in values):
        raise TypeError("pandas would turn these values into numbers.")
    elif dtype.kind == "b" and not set(values) <= {0, 1}:
        raise TypeError("pandas would turn these values into booleans.")
    elif dtype.kind in "mM" and isinstance(values[0], pd.Timestamp | pd.Timedelta):
        unit = getattr(getattr(dtype, "pyarrow_dtype", dtype), "unit", None)
        unit = np.datetime_data(dtype)[0] if isinstance(dtype, np.dtype) else unit
        values = [value.as_unit(unit) if unit else value for value in values]
    elif isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "scale"):
        values = [Decimal(f"{Decimal(value):.{dtype.pyarrow_dtype.scale}f}") for value in values]
    return pd.array(values, dtype=dtype)


def rebuild(X: Any, frame: pd.DataFrame, filled: dict[int, pd.Series]) -> Any:
    """A container like X, which `frame` was made from, with the columns at some positions replaced."""
    if isinstance(X, pd.DataFrame):
        return _rebuild_pandas(X, filled)
    if library_of(X) == "polars":
        return X.with_columns([_polars_column(X.to_series(j), column) for j, column in filled.items()])
    if library_of(X) == "pyarrow":
        for j, column in filled.items():
            X = _set_arrow_column(X, str(frame.columns[j]), column)
        return X
    result = _rebuild_pandas(frame, filled)
    if frame.columns.tolist() != list(range(frame.shape[1])):  # dicts and records have names to keep
        return result
    array = result.to_numpy(copy=True)
    if isinstance(X, np.ndarray):
        return array.astype(X.dtype.kind) if X.dtype.kind in "SU" else array
    cells = array.ravel()
    numeric = array.dtype == object and infer_dtype(cells) in ("floating", "integer", "mixed-integer-float")
    return result.to_numpy(np.float64, na_value=np.nan) if numeric else array


def _rebuild_pandas(X: pd.DataFrame, filled: dict[int, pd.Series]) -> pd.DataFrame:
    columns = [column.reset_index(drop=True) for _, column in X.items()]
    for j, column in filled.items():
        dtype = columns[j].dtype
        if isinstance(dtype, pd.SparseDtype) and column.dtype.kind == dtype.kind:
            column = column.astype(dtype)
        elif isinstance(dtype, pd.ArrowDtype) and isinstance(column.dtype, pd.CategoricalDtype):
            column = pd.Series(column.tolist(), dtype=dtype)
        columns[j] = column
    result = from_columns(columns, X.columns).copy()
    result.index = X.index
    return result


def _polars_column(original: Any, column: pd.Series) -> Any:
    polars = sys.modules["polars"]  # the caller has imported it
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        new = polars.Series(column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    elif column.dtype.kind in "iufmM":
        new = polars.Series(column.to_numpy())
    else:
        new = polars.Series(column.tolist(), strict=False)
    if original.dtype.is_integer() and new.dtype.is_float():
        new = new.round()
    if original.dtype != polars.Null:
        cast = new.cast(original.dtype, strict=False)
        fits = not cast.null_count() and (new.dtype.is_numeric() or not original.dtype.is_numeric())
        new = cast if fits else new
    return new.alias(original.name)


def _set_arrow_column(table: Any, name: str, column: pd.Series) -> Any:
    pyarrow = sys.modules["pyarrow"]  # the caller has imported it
    field = table.schema.field(name)
    if (scale := getattr(field.type, "scale", None)) is not None:
        column = column.map(lambda value: Decimal(f"{Decimal(value):.{scale}f}"))
    # A column that was all NaN may now hold codes, and Arrow would turn "007" into 7.0.
    retyped = pyarrow.types.is_floating(field.type) and column.dtype.kind not in "biuf"
    try:
        new = pyarrow.array(column, type=None if retyped else field.type)
    except pyarrow.ArrowException:
        new = pyarrow.array(column)
    return table.set_column(table.schema.get_field_index(name), field.with_type(new.type), new)
