"""After `fit`, rows that name their cells are read by those names."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from .._warnings import warn
from .frames import as_frame, as_records
from .values import listing, object_array


def frame_by_name(X: Any, kinds: dict[Hashable, str]) -> pd.DataFrame:
    """As `as_frame`, with the fitted columns for records. An absent key is a gap; a spare one goes."""
    records = records_of(X, kinds)
    if not records:
        return as_frame(X)
    keys = set().union(*records)
    if keys and keys.isdisjoint(kinds):  # one side has no names, or the caller will hear that they differ
        return as_frame(records)
    if absent := [name for name, kind in kinds.items() if name not in keys and kind != "ignored"]:
        spare = (
            f" They have {listing(sorted(keys - kinds.keys(), key=str))} instead."
            if keys - kinds.keys()
            else ""
        )
        warn(f"No record has {listing(absent)}, which is read as missing.{spare} Give None if that is meant.")
    cells = object_array([record.get(name) for record in records for name in kinds])
    names = pd.Index(list(kinds), dtype=object, tupleize_cols=False)
    return pd.DataFrame(cells.reshape(len(records), -1), columns=names, dtype=object, copy=False)


def records_of(X: Any, kinds: dict[Hashable, str]) -> list[Mapping[Any, Any]] | None:
    """Named tuples count as records if they have all the fitted names."""
    if isinstance(X, list | tuple) and all(kinds.keys() <= set(getattr(row, "_fields", ())) for row in X):
        return [row._asdict() for row in X]
    return as_records(X)
