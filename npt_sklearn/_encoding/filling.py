"""Writes predicted values into the gaps of a table, spelt as the cells around them are."""

import datetime as dt
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from .levels import Vocabulary
from .notation import Notation
from .parsing import DAY
from .quantities import Quantity
from .values import NUMBER_TYPES, Distinct, as_text, canonical, object_array
from .vectors import Vector


def fill_quantity(column: pd.Series, quantity: Quantity, guesses: np.ndarray) -> pd.Series | None:
    """The column with `guesses`, one for each row, in its gaps; None if it has no gaps."""
    gaps = np.isnan(quantity.read(column))
    if quantity.lenient:
        gaps &= ~quantity.unreadable(Distinct.of(column.name, column))
    if not gaps.any():
        return None
    guesses = guesses[gaps]
    if quantity.measure == "number" and column.dtype.kind in "iuf":
        return _put(column, gaps, (guesses if column.dtype.kind == "f" else np.rint(guesses)).tolist())
    example = None if gaps.all() else column.iloc[int(gaps.argmin())]
    if quantity.measure == "number":
        values = [
            _number_like(example, int(x) if quantity.step else x, quantity.notation) for x in guesses.tolist()
        ]
    else:
        values = [_time_like(example, seconds, quantity) for seconds in guesses.tolist()]
    return _put(column, gaps, values)


def fill_levels(column: pd.Series, vocabulary: Vocabulary, scores: np.ndarray) -> pd.Series | None:
    """The column with each row's best level in its gaps; None if it has no gaps, or no level to offer."""
    if not vocabulary.levels:
        return None
    distinct = Distinct.of(column.name, column)
    gaps = distinct.codes < 0
    if not gaps.any():
        return None
    # Where the column shows a level, use its spelling: 2.0 for 2, or a date for a Timestamp.
    codes, rows = np.unique(vocabulary.encode(distinct), return_index=True)
    spelt = dict(enumerate(vocabulary.levels, start=1))
    if isinstance(column.dtype, pd.CategoricalDtype):
        spelt.update((vocabulary.code(canonical(value)), value) for value in column.cat.categories)
    spelt.update(zip(codes.tolist(), column.iloc[rows].tolist(), strict=True))
    best = scores[gaps, : len(vocabulary.levels)].argmax(axis=1) + 1
    return _put(column, gaps, [spelt[code] for code in best.tolist()])


def fill_vectors(column: pd.Series, guesses: np.ndarray) -> pd.Series | None:
    """The column with `guesses`, (rows, numbers), in its missing cells and numbers; None if it has none."""
    numbers = Vector(guesses.shape[1]).read(column).T
    missing = np.isnan(numbers)
    gaps = missing.any(1)
    if not gaps.any():
        return None
    example = type(column.iloc[int(missing.all(1).argmin())])
    filled = np.where(missing, guesses, numbers)[gaps]
    return _put(column, gaps, [example(row.tolist()) if example in (list, tuple) else row for row in filled])


def _text_like(example: str | bytes, text: str) -> str | bytes:
    return text.encode() if isinstance(example, bytes) else text


def _number_like(example: Any, number: float, notation: Notation) -> Any:
    if isinstance(example, str | bytes):
        return _text_like(example, notation.write_number(number) if notation.decimal else repr(number))
    if isinstance(example, Decimal):
        return Decimal(repr(number))
    return float(number) if isinstance(example, float | np.floating) else number


def _time_like(example: Any, seconds: float, quantity: Quantity) -> Any:
    if quantity.measure == "duration":
        if abs(seconds) < 1:  # only here can nanoseconds matter, and they cannot count long spans
            return pd.Timedelta(round(seconds * 1e9))
        return pd.Timedelta(np.timedelta64(round(seconds * 1e6), "us"))
    moment = pd.Timestamp(np.datetime64(round(seconds * 1e6), "us"))
    if quantity.measure == "aware":
        moment = moment.tz_localize("UTC").tz_convert(getattr(example, "tzinfo", None) or "UTC")
    if (text := as_text(example)) is not None:
        if quantity.measure == "time":
            return _text_like(example, moment.time().isoformat())
        if quantity.notation.date_format:
            return _text_like(example, moment.strftime(quantity.notation.date_format))
        full = moment.isoformat(sep="T" if "T" in text else " ")
        date_only = quantity.step == DAY and len(text) <= len("2000-01-01")
        return _text_like(example, full[: len(text)] if date_only else full)
    if isinstance(example, pd.Period):
        return moment.to_period(example.freq)
    if quantity.measure == "time":
        return moment.time()
    return moment.date() if type(example) is dt.date else moment


def _put(column: pd.Series, gaps: np.ndarray, values: list[Any]) -> pd.Series:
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
