"""Every supported container to a pandas frame, with its values as they were and its columns as in `fit`."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from .._warnings import warn
from .limits import check_room
from .values import canonical, listing, object_array

TAG = ""  # Children that are bare tags or numbers have one field, with this name.
MAX_DENSE_BYTES = 2 * 2**30
_PLAIN_DTYPES = frozenset(map(np.dtype, (bool, np.int64, np.float32, np.float64, object)))


class Records(list[Any]):
    """The children in one cell. Dicts have no dtypes, so it remembers which fields were categories."""

    categorical: frozenset[Hashable] = frozenset()


def as_cells(lists: Sequence[Any], categorical: Iterable[Hashable]) -> np.ndarray:
    """Make a column of sets from lists of dicts. `categorical` names the fields that hold categories."""
    if names := frozenset(categorical):
        lists = [Records(cell or ()) for cell in lists]
        for cell in lists:
            cell.categorical = names
    return object_array(lists)


def library_of(X: Any) -> str:
    """The package that defines X's type, which recognises optional libraries without importing them."""
    packages = [cls.__module__.partition(".")[0] for cls in type(X).__mro__]
    return next((name for name in packages if name in ("polars", "pyarrow")), packages[0])


def as_frame(X: Any) -> pd.DataFrame:
    """X as a dense frame, to be read by position. It may share memory with X, which is never modified."""
    frame = _convert(X)
    for size, unit in zip(frame.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"X is empty: it has 0 {unit}(s) (shape={frame.shape}) while a minimum of 1 is required."
            )
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"X has duplicate column names: {listing(repeated)}. Rename or drop the copies.")
    dtypes = frame.dtypes.tolist()
    if all(isinstance(dtype, pd.StringDtype) or dtype in _PLAIN_DTYPES for dtype in set(dtypes)):
        return frame
    frame = frame.set_axis(pd.RangeIndex(len(frame)))
    if bad := [frame.columns[j] for j, dtype in enumerate(dtypes) if dtype.kind == "c"]:
        raise ValueError(
            f"Complex data not supported, in columns {listing(bad)}. "
            "Give the real and imaginary parts a column each."
        )
    if n_sparse := sum(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        _check_dense_size(len(frame), n_sparse)
    if any(_is_packed(dtype) for dtype in dtypes):
        frame = from_columns([_unpack(column) for _, column in frame.items()], frame.columns)
    return frame


def from_columns(columns: Sequence[pd.Series], names: pd.Index) -> pd.DataFrame:
    """Columns side by side, each with the dtype it has."""
    frame = pd.concat(columns, axis=1, ignore_index=True)
    frame.columns = names
    return frame


def _convert(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if sparse.issparse(X):
        _check_two_dimensions(X.shape)
        _check_dense_size(*X.shape)
        return _from_array(X.toarray())
    if library_of(X) == "polars" and hasattr(X, "collect"):
        raise TypeError("X is a polars LazyFrame. Pass X.collect() instead.")
    if library_of(X) == "polars" and hasattr(X, "get_columns"):
        return pd.DataFrame({column.name: from_polars(column) for column in X.get_columns()})
    if library_of(X) == "pyarrow" and hasattr(X, "column_names"):
        # Floats would merge large integer codes.
        return X.to_pandas(integer_object_nulls=True, types_mapper=_kept_in_arrow)
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if isinstance(X, list | tuple):
        return _from_rows(X)
    if hasattr(X, "__array__"):
        return _from_array(X if np.ma.isMaskedArray(X) else np.asarray(X))
    raise TypeError(
        f"X must be a DataFrame, a 2-D array, a sparse matrix or a list of rows; got {type(X).__name__}."
    )


def _kept_in_arrow(arrow_type: Any) -> pd.ArrowDtype | None:
    """Within a list, Arrow's conversion would turn some times into integers, and lose the categories."""
    is_list = "list" in str(arrow_type).partition("<")[0]
    return pd.ArrowDtype(arrow_type) if is_list and re.search(r"\[ns|dictionary<", str(arrow_type)) else None


def _from_array(array: np.ndarray) -> pd.DataFrame:
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.names and array.ndim == 1:
        return pd.DataFrame(array)
    _check_two_dimensions(array.shape)
    if np.ma.isMaskedArray(array) and array.dtype.kind != "f":
        array = np.where(np.ma.getmaskarray(array), np.array(None), np.asarray(array).astype(object))
    if array.dtype.kind in "OSUT":
        return pd.DataFrame(array.astype(object, copy=False), dtype=object, copy=False)
    return pd.DataFrame(array, copy=False)


def _from_mapping(columns: Mapping[Any, Any]) -> pd.DataFrame:
    if not all(pd.api.types.is_list_like(values) for values in columns.values()):
        raise ValueError("A dict given as X must map names to columns. For a single row, pass [X].")
    if len({len(values) for values in columns.values()}) > 1:
        raise ValueError("The columns of X differ in length. Mark an absent cell with None.")
    # Series would be aligned by their indexes, and an index must have no effect.
    return pd.DataFrame({k: v.array if isinstance(v, pd.Series) else v for k, v in columns.items()})


def as_records(X: Any) -> list[Mapping[Any, Any]] | None:
    """The rows of X as dicts, if it is a list of dicts or Series."""
    if not isinstance(X, list | tuple) or not all(isinstance(row, Mapping | pd.Series) for row in X):
        return None
    if any(isinstance(row, pd.Series) and not row.index.is_unique for row in X):
        raise ValueError("A row of X has duplicate column names. Rename or drop the copies.")
    return [row if isinstance(row, dict) else dict(row.items()) for row in X]


def _from_rows(rows: Sequence[Any]) -> pd.DataFrame:
    if records := as_records(rows):
        return pd.DataFrame(records, dtype=object)
    if not rows:
        return pd.DataFrame()
    if not all(pd.api.types.is_list_like(row) for row in rows):
        _check_two_dimensions((len(rows),))
    if len(lengths := {len(row) for row in rows}) > 1:
        raise ValueError(
            f"The rows of X differ in length, from {min(lengths)} to {max(lengths)} cells. "
            "Mark an absent cell with None."
        )
    # NumPy would turn a row of numbers and words into words alone.
    cells = object_array([cell for row in rows for cell in row])
    if len(cells) and all(isinstance(cell, list | np.ndarray) for cell in cells):
        _check_two_dimensions((len(rows), len(rows[0]), len(cells[0])))
    if infer_dtype(cells, skipna=False) == "floating":
        cells = cells.astype(np.float64)
    return _from_array(cells.reshape(len(rows), lengths.pop()))


def from_polars(column: Any) -> pd.Series:
    """A polars Series as a pandas one. Its own `to_pandas` needs pyarrow."""
    dtype, family = column.dtype, str(column.dtype.base_type())
    if family in ("Categorical", "Enum"):
        order = dtype.categories.to_list() if family == "Enum" else None
        return pd.Series(pd.Categorical(column.to_list(), order, ordered=family == "Enum"))
    if family in ("Datetime", "Duration"):
        times = pd.Series(column.to_numpy())
        zone = getattr(dtype, "time_zone", None)
        return times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times
    fits_numpy = family == "Boolean" or (dtype.is_integer() and "128" not in family)
    if dtype.is_float() or (fits_numpy and not column.null_count()):
        return pd.Series(column.to_numpy())
    inner: Any = getattr(dtype, "inner", None)
    types = {field.name: field.dtype for field in inner.fields} if hasattr(inner, "fields") else {TAG: inner}
    categorical = (name for name, each in types.items() if str(each).startswith(("Categorical", "Enum")))
    return pd.Series(as_cells(column.to_list(), categorical), dtype=object)


def _is_packed(dtype: Any) -> bool:
    if isinstance(dtype, pd.ArrowDtype):
        # A dictionary is Arrow's categories. Most of pandas fails on a view.
        return hasattr(dtype.pyarrow_dtype, "index_type") or "_view" in dtype.name
    return isinstance(dtype, pd.SparseDtype) or (isinstance(dtype, np.dtype) and not dtype.isnative)


def _unpack(column: pd.Series) -> pd.Series:
    if not _is_packed(column.dtype):
        return column
    if isinstance(column.dtype, pd.ArrowDtype):
        cells = pd.Series(column.tolist(), dtype=object)
        return cells.astype("category") if column.dtype.name.startswith("dictionary") else cells
    values = np.asarray(column)
    dtype = values.dtype.newbyteorder("=")
    return pd.Series(values.astype(dtype, copy=False), dtype=dtype)


def _check_two_dimensions(shape: tuple[int, ...]) -> None:
    if len(shape) < 2:
        raise ValueError(
            f"X must be 2-D, (rows, columns); got shape {shape}. Reshape your data with X.reshape(-1, 1) or "
            "X.to_frame() if it is one column, or with X.reshape(1, -1) or frame.iloc[[i]] if it is one row."
        )
    if len(shape) > 2:
        raise ValueError(
            f"X must be 2-D, (rows, columns); got shape {shape}. "
            "Reshape your data with X.reshape(len(X), -1)."
        )


def _check_dense_size(n_rows: int, n_columns: int) -> None:
    size = 8 * int(n_rows) * int(n_columns)
    if size > MAX_DENSE_BYTES:
        raise ValueError(
            f"The sparse input, {n_rows:,} rows by {n_columns:,} columns, would take {size / 2**30:,.1f} GiB "
            f"when dense; the limit is {MAX_DENSE_BYTES / 2**30:g} GiB. Pass categorical columns as they are "
            "rather than one-hot encoded, reduce the columns (TruncatedSVD), or pass fewer rows at a time."
        )
    check_room(size, "The sparse input, once dense,", "Pass fewer rows or columns.")


def frame_by_name(X: Any, kinds: dict[Hashable, str]) -> pd.DataFrame:
    """As `as_frame`, with the fitted columns for records. An absent key is a gap; a spare one goes."""
    records = records_of(X, kinds)
    if not records:
        return as_frame(X)
    keys = set().union(*records)
    if keys and keys.isdisjoint(kinds):  # one side has no names, or the caller will hear that they differ
        return as_frame(records)
    if absent := [name for name, kind in kinds.items() if name not in keys and kind != "ignored"]:
        others = sorted(keys - kinds.keys(), key=str)
        spare = f" They have {listing(others)} instead." if others else ""
        warn(f"No record has {listing(absent)}, which is read as missing.{spare} Give None if that is meant.")
    cells = object_array([record.get(name) for record in records for name in kinds])
    names = pd.Index(list(kinds), dtype=object, tupleize_cols=False)
    return pd.DataFrame(cells.reshape(len(records), -1), columns=names, dtype=object, copy=False)


def records_of(X: Any, kinds: dict[Hashable, str]) -> list[Mapping[Any, Any]] | None:
    """Named tuples count as records if they have all the fitted names."""
    if isinstance(X, list | tuple) and all(kinds.keys() <= set(getattr(row, "_fields", ())) for row in X):
        return [row._asdict() for row in X]
    return as_records(X)


def check_names(given: list[Hashable], fitted: list[Hashable]) -> None:
    if all(isinstance(name, str | int) for name in (*given, *fitted)) and given == fitted:
        return
    now, before = [canonical(name) for name in given], [canonical(name) for name in fitted]
    if now == before:
        return
    now_set, before_set = set(now), set(before)
    absent = [name for name, key in zip(fitted, before, strict=True) if key not in now_set]
    new = [name for name, key in zip(given, now, strict=True) if key not in before_set]
    # An array has no names, so it goes by position, as in scikit-learn.
    unnamed = list(range(len(fitted)))
    if (now == unnamed and absent) or (before == unnamed and len(new) == len(given) == len(fitted)):
        return
    problems = [f"{what}: {listing(names)}" for what, names in (("absent", absent), ("new", new)) if names]
    if not problems:
        moved = [name for name, a, b in zip(given, now, before, strict=False) if a != b]
        problems = [f"out of order: {listing(moved)}"]
    raise ValueError(
        f"The columns of X differ from those in fit ({'; '.join(problems)}). "
        "Pass the same columns in the same order."
    )
