"""From a table of parents and a table of their children to one table with a column of sets."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ._encoding.advice import lost_digits
from ._encoding.calendar import on_the_clock
from ._encoding.columns import RawColumn
from ._encoding.columns.children import categorical_fields
from ._encoding.columns.quantity import Quantity
from ._encoding.frames import as_cells, from_polars, library_of
from ._encoding.limits import check_room
from ._encoding.parsing import DAY, MEASURES, MONTHS_IN_DIGITS, nine_in_ten
from ._encoding.spelling import plain_spelling
from ._encoding.values import as_text, factorize, listing, object_array
from ._warnings import warn

BYTES_PER_PAIR = 48  # These hold the positions of a parent and of its child, and room to sort them.
MANY_ORPHANS = 10


def nest(
    parents: Any,
    children: Any,
    *,
    on: Any = None,
    left_on: Any = None,
    right_on: Any = None,
    name: Hashable = "children",
    before: tuple[Hashable, Hashable] | None = None,
) -> Any:
    """A copy of `parents` with one more column, in which each cell holds that row's children.

    Parameters
    ----------
    parents, children : DataFrame
        Both of pandas, or both of polars. The parents keep their order and index, and their keys may repeat.
    on : name or list of names
        The key, in both tables. Keys match as IDs do, whatever their type, case, spacing or leading zeros,
        unless the parents' keys differ only in that way. A missing or blank key matches nothing.
    left_on, right_on : name or list of names
        The key in the parents and in the children, in place of `on`.
    name : default="children"
        Of the new column. A cell is a list of dicts, or in polars of structs, without the key.
    before : (child's column, parent's column), optional
        Dates, or numbers in one unit. Only the children that are strictly earlier than their parent are
        kept, so that no row sees its own future. A child's day or month lasts until its end. Where either
        time is missing, the child is left out.

    Examples
    --------
    >>> import pandas as pd
    >>> orders = pd.DataFrame({"customer": [1, 1], "amount": [5, 7]})
    >>> nest(pd.DataFrame({"customer": [1, 2]}), orders, on="customer", name="orders")["orders"].tolist()
    [[{'amount': 5}, {'amount': 7}], []]
    """
    own_keys, keys = _key_names(on, left_on, right_on)
    _check(parents, children, keys, name, before)
    own_codes, child_codes = _key_codes(parents, children, own_keys, keys)
    earlier, later = np.zeros(len(children)), np.ones(len(parents))
    if before is not None:
        theirs, own = _column(children, before[0], "children"), _column(parents, before[1], "parents")
        earlier, later = _times(theirs, own)
    index, counts = _matches(own_codes, child_codes, later, earlier)
    if library_of(parents) == "polars":
        return parents.with_columns(_polars_lists(children.drop(keys), index, counts).alias(name))
    fields, nested = children.drop(columns=keys), parents.copy()
    parts = np.split(object_array(fields.to_dict("records"))[index], counts.cumsum())[:-1]
    nested[name] = as_cells([part.tolist() for part in parts], categorical_fields(fields))
    return nested


def _key_names(on: Any, left_on: Any, right_on: Any) -> tuple[list[Hashable], list[Hashable]]:
    are_given = [names is not None for names in (on, left_on, right_on)]
    if are_given not in ([True, False, False], [False, True, True]):
        raise ValueError("Name the key either in on, or in both left_on and right_on.")
    given = (left_on, right_on) if on is None else (on, on)
    left, right = (list(names) if pd.api.types.is_list_like(names) else [names] for names in given)
    if len(left) != len(right):
        raise ValueError(f"left_on and right_on must name equally many columns; got {left} and {right}.")
    return left, right


def _check(parents: Any, children: Any, keys: list[Hashable], name: Hashable, before: Any) -> None:
    tables = parents, children
    are_polars = all(library_of(table) == "polars" and hasattr(table, "get_column") for table in tables)
    if not (are_polars or all(isinstance(table, pd.DataFrame) for table in tables)):
        given = " and ".join(f"{library_of(table)}'s {type(table).__name__}" for table in tables)
        raise TypeError(f"nest needs two DataFrames of pandas, or two of polars; got {given}.")
    if name in list(parents.columns):
        raise ValueError(f"parents already has a column {name!r}. Give the new one another name.")
    if not keys or set(children.columns) <= set(keys):
        raise ValueError("The key must be at least one column, and children must have another besides.")
    if before is not None and not (isinstance(before, list | tuple) and len(before) == 2):
        raise ValueError(f"before must be a pair, (the children's column, the parents'), got {before!r}.")


def _column(table: Any, name: Hashable, role: str) -> RawColumn:
    if list(table.columns).count(name) != 1:
        raise ValueError(
            f"{role} must have one column {name!r}. Its columns are {listing(table.columns)}. "
            "Check the key, and before, which names the children's column first."
        )
    return RawColumn(name, table[name] if isinstance(table, pd.DataFrame) else from_polars(table[name]))


def _key_codes(
    parents: Any, children: Any, own_keys: list[Hashable], keys: list[Hashable]
) -> tuple[np.ndarray, np.ndarray]:
    """A code for each parent's key and for each child's, and -1 where the key is missing."""
    pairs = [
        (_column(parents, own, "parents"), _column(children, theirs, "children"))
        for own, theirs in zip(own_keys, keys, strict=True)
    ]
    parts = pd.DataFrame(np.column_stack([_codes(*pair) for pair in pairs]))
    codes = parts.groupby(list(parts.columns)).ngroup().where((parts >= 0).all(axis=1), -1).to_numpy()
    own_codes, child_codes = np.split(codes, [len(parents)])
    orphans, n_keyed = (child_codes >= 0) & ~np.isin(child_codes, own_codes), (child_codes >= 0).sum()
    are_few = orphans.sum() < min(MANY_ORPHANS, n_keyed) or nine_in_ten(n_keyed - orphans.sum(), n_keyed)
    if orphans.any() and not are_few and len(parents):
        first = listing(raw.cells.iloc[[orphans.argmax()]].item() for _, raw in pairs)
        warn(
            f"{orphans.sum():,} of the {len(children):,} children match no parent in {listing(keys)}, such "
            f"as {first}, and are left out. Write the keys alike or, if that is meant, drop those children."
        )
    return own_codes, child_codes


def _codes(own: RawColumn, theirs: RawColumn) -> np.ndarray:
    """The codes of one column of the key: those of the parents, and then those of the children."""
    for raw in own, theirs:
        if problem := lost_digits(raw.cells):
            raise ValueError(f"The key {raw.name!r} {problem}.")
    (own_codes, own_values), (codes, values) = factorize(own.cells), factorize(theirs.cells)
    spellings = {value: plain_spelling(value) for value in {*own_values, *values}}
    n_texts = Counter(spellings[value] for value in own_values if isinstance(value, str))
    found: dict[Hashable, int] = {}
    places = {
        value: found.setdefault((str(value),) if n_texts[spelling] > 1 else spelling, len(found))
        for value, spelling in spellings.items()
        if as_text(value) != ""
    }
    sides = (own_codes, own_values), (codes, values)
    return np.concatenate([np.array([*(places.get(v, -1) for v in side), -1])[rows] for rows, side in sides])


def _matches(
    own_codes: np.ndarray, child_codes: np.ndarray, later: np.ndarray, earlier: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the children that are earlier than each parent in turn, and how many each has.

    Sorted by key and time, a parent's children form one run, so they are counted before they are listed.
    """
    times = np.concatenate([later, earlier])
    starts = np.concatenate([own_codes, child_codes]) * len(times)
    places = starts + np.unique(times, return_inverse=True)[1]
    is_valid, is_child = (starts >= 0) & ~np.isnan(times), np.arange(len(times)) >= len(later)
    order = np.flatnonzero(is_valid & is_child)
    order = order[np.argsort(places[order])]
    first, last = np.searchsorted(places[order], [starts[~is_child], places[~is_child]])
    counts = (last - first) * is_valid[~is_child]
    advice = "Keep fewer parents for each key, or only their recent children."
    check_room(BYTES_PER_PAIR * counts.sum(), f"The parents' {counts.sum():,} children", advice)
    owners = np.repeat(np.arange(len(counts)), counts)
    index = order[np.arange(len(owners)) + (first + counts - counts.cumsum())[owners]] - len(later)
    return index[np.argsort(owners * len(times) + index)], counts


def _times(theirs: RawColumn, own: RawColumn) -> tuple[np.ndarray, np.ndarray]:
    """The children's last moments, and the parents' times. Text is read as a model would read it."""
    if not (theirs.cells.count() and own.cells.count()):
        return np.full(len(theirs.cells), np.nan), np.full(len(own.cells), np.nan)
    child, parent = (Quantity.of_time(raw, "named in before") for raw in (theirs, own))
    if numbers := _in_one_unit(theirs, own, child, parent):
        return numbers
    # Months in digits pass for numbers on a side that has those of only one year.
    if child.notation == MONTHS_IN_DIGITS and parent.measure == "number":
        parent = replace(child, lenient=False)
    elif parent.notation == MONTHS_IN_DIGITS and child.measure == "number":
        child = replace(parent, lenient=False)
    if child.measure != parent.measure:
        raise ValueError(
            f"before compares {theirs.name!r}, which holds {MEASURES[child.measure]}, with "
            f"{own.name!r}, which holds {MEASURES[parent.measure]}. Convert one to the other's type."
        )
    starts, times = child.clock_times(theirs), parent.amounts(own)
    if not child.is_date or np.nanmax(starts % DAY):
        return child.amounts(theirs), times
    days = pd.DatetimeIndex(starts.astype("M8[s]"))
    length = _period_of(theirs.cells.iloc[days.argmin()], days.dropna(), child.notation.formats)
    periods = days.to_period(length)
    ends = (periods + 1).start_time.to_numpy("M8[s]").astype(np.float64) - 1e-6
    return np.where(np.isnan(starts), np.nan, ends), on_the_clock(child.zone or "UTC", times, own.cells)


def _in_one_unit(
    theirs: RawColumn, own: RawColumn, child: Quantity, parent: Quantity
) -> tuple[np.ndarray, np.ndarray] | None:
    """The numbers as they are, unless they are dates in two notations, or only one side seems to be."""
    kinds = {infer_dtype(raw.cells) for raw in (theirs, own)}
    if not kinds <= {"integer", "floating", "mixed-integer-float", "integer-na", "decimal"}:
        return None
    first, second = (raw.cells.to_numpy(np.longdouble, na_value=np.nan) for raw in (theirs, own))
    small, large = sorted(np.nanmedian(np.abs(each)) for each in (first, second))
    are_alike = large < 10 * small and not (child.is_date and parent.is_date)
    return (first, second) if are_alike or child.notation == parent.notation else None


def _period_of(first: Any, days: pd.DatetimeIndex, formats: tuple[str, ...]) -> str:
    """How long each of these dates lasts, which all begin at midnight. `first` is one of their cells."""
    if isinstance(first, pd.Period):
        return first.freqstr
    if (formats and "%d" not in formats[0]) or re.fullmatch(r"\d{4}-\d\d", as_text(first) or ""):
        return "Q" if "%q" in str(formats) else "M"
    return "M" if days.nunique() > 2 and days.is_month_start.all() else "D"


def _polars_lists(fields: Any, index: np.ndarray, counts: np.ndarray) -> Any:
    import polars as pl

    owners = np.repeat(np.arange(len(counts)), counts)
    groups = pl.DataFrame({"owner": owners, "child": fields.to_struct().gather(index)})
    lists = groups.group_by("owner", maintain_order=True).agg("child")["child"]
    with_empty = pl.concat([lists, pl.Series([[]], dtype=lists.dtype)])
    return with_empty.gather(np.where(counts > 0, (counts > 0).cumsum() - 1, len(lists)))
