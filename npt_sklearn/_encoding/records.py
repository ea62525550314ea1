"""After `fit`, a table must have the fitted columns, and rows that name their cells are read by name."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from .._warnings import warn
from .frames import as_frame, as_records
from .values import canonical, listing, object_array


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
