"""From the cells of a CSV file to numbers, times or text, as the estimators themselves would read them."""

import numpy as np
import pandas as pd

from npt_sklearn._encoding.advice import doubt_about
from npt_sklearn._encoding.columns import RawColumn
from npt_sklearn._encoding.columns.quantity import Quantity
from npt_sklearn._encoding.parsing import Notation

from . import log


def typed_columns(cells: pd.DataFrame, file_name: str) -> pd.DataFrame:
    """One column that can only have decimal commas settles the others, where "1.200" could be either."""
    raws = [RawColumn(name, column) for name, column in cells.items()]
    has_commas = any([each.notation.decimal for each in raw.readings if each.holds] == [","] for raw in raws)
    return pd.DataFrame({raw.name: _typed(raw, has_commas, file_name) for raw in raws})


def as_times(column: pd.Series) -> np.ndarray:
    """A column that is named as the time, as floats in its order, with NaN for gaps."""
    raw = RawColumn(column.name, column)
    return Quantity.of_time(raw).amounts(raw)


def _typed(raw: RawColumn, has_commas: bool, file_name: str) -> pd.Series:
    if has_commas and raw.cells.str.contains(r"\d[.,]\d", na=False).any():
        reading = Notation(decimal=",").read(raw.distinct, "number")
        if not reading.odd.any():
            return pd.Series(reading.amounts)
    quantity = Quantity.detect(raw)
    if doubt := quantity.doubt(raw) if quantity else doubt_about(raw):
        log.warning("%s: column %r %s.", file_name, raw.name, doubt)
    if quantity is None:
        return raw.cells
    amounts = pd.Series(quantity.amounts(raw))
    if quantity.measure == "number":
        # A target of 1, 2 and 3 may hold classes, and one of 1.0, 2.0 and 3.0 does not.
        are_integers = raw.cells.str.fullmatch(r"[+-]?\d{1,15}", na=False).all()
        return amounts.astype("int64") if are_integers else amounts
    if quantity.measure in ("time", "duration"):
        return pd.to_timedelta(amounts, unit="s")
    return pd.to_datetime((amounts * 1e6).round(), unit="us", utc=True).dt.as_unit("us")
