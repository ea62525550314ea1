"""From a table of parents and a table of their children to one table with a column of sets."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ._encoding.advice import lost_digits
from ._encoding.columns import RawColumn
from ._encoding.columns.quantity import Quantity
from ._encoding.frames import from_polars, library_of
from ._encoding.parsing import MEASURES
from ._encoding.values import factorize, is_gap, listing, object_array, sort_key


def nest(
    parents: Any,
    children: Any,
    *,
    on: Any,
    name: Hashable = "children",
    before: tuple[Hashable, Hashable] | None = None,
) -> Any:
    """A copy of `parents` with one more column, in which each cell holds that row's children.

    Parameters
    ----------
    parents, children : DataFrame
        Both of pandas, or both of polars. The parents keep their order and index, and their keys may repeat.
    on : name or list of names
        The key, in both tables. A missing key matches nothing.
    name : default="children"
        Of the new column. A cell is a list of dicts, or in polars of structs, without the key.
    before : (child's column, parent's column), optional
        Dates, or numbers in one unit. Only the children that are strictly earlier than their parent are
        kept, so that no row sees its own future. Where either time is missing, the child is left out.

    Examples
    --------
    >>> import pandas as pd
    >>> orders = pd.DataFrame({"customer": [1, 1], "amount": [5, 7]})
    >>> nest(pd.DataFrame({"customer": [1, 2]}), orders, on="customer", name="orders")["orders"].tolist()
    [[{'amount': 5}, {'amount': 7}], []]
    """
    keys: list[Any] = list(on) if pd.api.types.is_list_like(on) else [on]
    _check(parents, children, keys, name, before)
    owners, index = _matches(parents, children, keys)
    if before is not None:
        of_children, own = _column(children, before[0], "children"), _column(parents, before[1], "parents")
        earlier, later = _times(of_children, own)
        kept = earlier[index] < later[owners]
        owners, index = owners[kept], index[kept]
    counts = np.bincount(owners, minlength=len(parents))
    if library_of(parents) == "polars":
        return parents.with_columns(_polars_lists(children.drop(keys), index, counts).alias(name))
    records = object_array(children.drop(columns=keys).to_dict("records"))[index]
    nested = parents.copy()
    nested[name] = object_array([part.tolist() for part in np.split(records, counts.cumsum())[:-1]])
    return nested


def _check(parents: Any, children: Any, keys: list[Hashable], name: Hashable, before: Any) -> None:
    tables = parents, children
    are_polars = all(library_of(table) == "polars" and hasattr(table, "get_column") for table in tables)
    if not (are_polars or all(isinstance(table, pd.DataFrame) for table in tables)):
        given = " and ".join(f"{library_of(table)}'s {type(table).__name__}" for table in tables)
        raise TypeError(f"nest needs two DataFrames of pandas, or two of polars; got {given}.")
    if name in list(parents.columns):
        raise ValueError(f"parents already has a column {name!r}. Give the new one another name.")
    if not keys or set(children.columns) <= set(keys):
        raise ValueError("on must name at least one column, and children must have another besides.")
    if before is not None and not (isinstance(before, list | tuple) and len(before) == 2):
        raise ValueError(f"before must be a pair, (the children's column, the parents'), got {before!r}.")


def _column(table: Any, name: Hashable, role: str) -> RawColumn:
    if list(table.columns).count(name) != 1:
        raise ValueError(
            f"{role} must have one column {name!r}. Its columns are {listing(table.columns)}. "
            "Check on, and before, which names the children's column first."
        )
    return RawColumn(name, table[name] if isinstance(table, pd.DataFrame) else from_polars(table[name]))


def _matches(parents: Any, children: Any, keys: list[Hashable]) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of a parent and a child with one key, the position of each. They come in that order."""
    own_codes, child_codes = {}, {}
    for j, key in enumerate(keys):
        sides = _column(parents, key, "parents").cells, _column(children, key, "children").cells
        if problem := next(filter(None, map(lost_digits, sides)), None):
            raise ValueError(f"The key {key!r} {problem}.")
        (own_codes[j], own), (codes, theirs) = map(factorize, sides)
        if own and theirs and {sort_key(v)[0] for v in own}.isdisjoint(sort_key(v)[0] for v in theirs):
            raise ValueError(
                f"The key {key!r} holds values such as {own[0]!r:.40} in parents and {theirs[0]!r:.40} in "
                "children, which can never match. Give both one type, as with astype."
            )
        places = {value: code for code, value in enumerate(own) if not is_gap(value)}
        child_codes[j] = np.array([*(places.get(value, -2) for value in theirs), -2])[codes]
    left, right = (pd.DataFrame(codes).reset_index() for codes in (own_codes, child_codes))
    pairs = left.merge(right, on=list(own_codes)).sort_values(["index_x", "index_y"])
    return pairs["index_x"].to_numpy(), pairs["index_y"].to_numpy()


def _times(*raws: RawColumn) -> list[np.ndarray]:
    """Text is read as a model would read it, since dates as text do not sort by time."""
    if not all(raw.cells.count() for raw in raws):
        return [np.full(len(raw.cells), np.nan) for raw in raws]
    if all(raw.cells.dtype.kind in "iuf" for raw in raws):
        return [raw.cells.to_numpy(np.longdouble, na_value=np.nan) for raw in raws]
    child, parent = (Quantity.of_time(raw, "named in before") for raw in raws)
    if child.measure != parent.measure:
        raise ValueError(
            f"before compares {raws[0].name!r}, which holds {MEASURES[child.measure]}, with "
            f"{raws[1].name!r}, which holds {MEASURES[parent.measure]}. Convert one to the other's type."
        )
    return [child.amounts(raws[0]), parent.amounts(raws[1])]


def _polars_lists(fields: Any, index: np.ndarray, counts: np.ndarray) -> Any:
    import polars as pl

    owners = np.repeat(np.arange(len(counts)), counts)
    groups = pl.DataFrame({"owner": owners, "child": fields.to_struct().gather(index)})
    lists = groups.group_by("owner", maintain_order=True).agg("child")["child"]
    with_empty = pl.concat([lists, pl.Series([[]], dtype=lists.dtype)])
    return with_empty.gather(np.where(counts > 0, (counts > 0).cumsum() - 1, len(lists)))
