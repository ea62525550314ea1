"""Cells that each hold any number of child rows, tags or numbers, as one flat table."""

import itertools
import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..frames import TAG
from ..limits import check_children
from ..parsing import nine_in_ten
from ..values import Distinct, as_text, is_gap, object_array

_COLLECTIONS = list, tuple, set, frozenset, np.ndarray, pd.Series, pd.DataFrame
_SEPARATORS = re.compile(r"[|;,\s]+")


class Flat(NamedTuple):
    fields: pd.DataFrame  # a row for each child, parent by parent
    counts: np.ndarray  # (parents,). A gap counts as an empty set
    odd: np.ndarray  # (parents,): True for a cell that is neither a collection nor a gap

    @property
    def parents(self) -> np.ndarray:
        """(children,): the position of each one's parent."""
        return np.repeat(np.arange(len(self.counts)), self.counts)


def holds_collections(cells: pd.Series) -> bool:
    """Tuples of one length are keys, such as (city, street), unless they hold records."""
    if _is_arrow_list(cells):
        return True
    if cells.dtype.kind != "O" or not infer_dtype(cells).startswith(("mixed", "unknown")):
        return False
    found = list(filter(_is_collection, cells))
    n_others = sum(not (_is_collection(cell) or is_gap(cell)) for cell in cells)
    are_keys = all(
        type(cell) is tuple and len(cell) == len(found[0]) and not any(isinstance(x, Mapping) for x in cell)
        for cell in found
    )
    return nine_in_ten(len(found), len(found) + n_others) and not are_keys


def holds_joined_tags(column: Distinct) -> bool:
    """Strings such as "E12 E7", whose few parts recur in any place. Those of a date or a code keep theirs.

    Where every cell is a pair, such as a route's start and end, the order is taken to matter.
    """
    lists = [split_tags(value) for value in column.values[:: len(column.values) // 1000 + 1]]
    found = pd.DataFrame([each for tags in lists for each in enumerate(tags)], columns=["place", "tag"])
    if len(found) < 1.5 * len(lists) or set(map(len, lists)) == {2}:
        return False
    moves = found.groupby("tag")["place"].transform("nunique") > 1
    return nine_in_ten(found["tag"].duplicated(keep=False).sum(), len(found)) and moves.mean() > 0.75


def split_tags(cell: Any) -> list[str]:
    return [] if is_gap(cell) else list(filter(None, _SEPARATORS.split(as_text(cell) or str(cell))))


def flatten(cells: pd.Series | np.ndarray, joined: bool = False) -> Flat:
    """With `joined`, a cell that is no collection is a string of tags."""
    if _is_arrow_list(cells):
        return _flatten_arrow(cells)
    sets = [split_tags(cell) if joined and not _is_collection(cell) else cell for cell in cells]
    odd = np.array([not (_is_collection(cell) or is_gap(cell)) for cell in sets])
    sets = [cell if _is_collection(cell) else () for cell in sets]
    counts, filled = np.array(list(map(len, sets))), list(filter(len, sets))
    if filled and all(isinstance(cell, pd.DataFrame) for cell in filled):
        check_children(counts.sum(), len(set().union(*filled)), "different fields")
        fields = pd.concat(filled, ignore_index=True)
    else:
        fields = _as_table(list(itertools.chain.from_iterable(map(_children_in, filled))))
    for name in categorical_fields(filled[0]) if filled else ():
        fields[name] = fields[name].astype("category") if name in fields else None
    return Flat(_with_records_opened(fields), counts, odd)


def _with_records_opened(fields: pd.DataFrame) -> pd.DataFrame:
    """A record within a child gives the child more fields, with names such as "product.price"."""
    for name in fields.columns[fields.dtypes == np.object_]:
        if all(isinstance(cell, Mapping) for cell in fields[name].dropna()) and fields[name].count():
            inner = _as_table([cell if isinstance(cell, Mapping) else {} for cell in fields[name]])
            opened = _with_records_opened(inner).add_prefix(f"{name}.")
            if fields.columns.intersection(opened.columns).empty:
                fields = pd.concat([fields.drop(columns=[name]), opened], axis=1)
    return fields


def categorical_fields(children: Any) -> Iterable[Hashable]:
    """The fields whose dtype says that they hold categories, in a frame or in `Records`."""
    if hasattr(children, "dtypes") and hasattr(children, "columns"):
        pairs = zip(children.columns, map(str, children.dtypes), strict=True)
        return [name for name, dtype in pairs if dtype.lower().startswith(("categor", "enum", "dictionary"))]
    return getattr(children, "categorical", ())


def _is_collection(cell: Any) -> bool:
    return isinstance(cell, _COLLECTIONS) or hasattr(cell, "to_dicts")  # as a frame of polars has


def _children_in(cell: Any) -> Any:
    if isinstance(cell, pd.DataFrame) or (isinstance(cell, np.ndarray) and cell.dtype.names):
        return pd.DataFrame(cell).to_dict("records")
    return cell.to_dicts() if hasattr(cell, "to_dicts") else cell


def _as_table(children: list[Any]) -> pd.DataFrame:
    """Each child is read alone: a record gives its keys as fields, and a sequence its positions."""
    types = set(map(type, children))
    if not any(issubclass(each, Mapping | list | tuple | np.ndarray) for each in types):
        return pd.DataFrame({TAG: object_array(children)}).infer_objects()
    records = children if types == {dict} else list(map(_as_record, children))
    check_children(len(records), len(set().union(*records)), "different fields")
    fields = pd.DataFrame(records, index=range(len(records)))
    for name in fields.select_dtypes("float"):
        if fields[name].abs().max() >= 2**53:  # a gap has turned long IDs into floats
            fields[name] = object_array([record.get(name) for record in records])
    return fields


def _as_record(child: Any) -> dict[Any, Any]:
    if isinstance(child, list | tuple | np.ndarray):
        return dict(enumerate(child))
    return dict(child) if isinstance(child, Mapping) else {} if child is None else {TAG: child}


def _is_arrow_list(cells: pd.Series | np.ndarray) -> bool:
    return isinstance(cells.dtype, pd.ArrowDtype) and "list" in cells.dtype.name.partition("<")[0]


def _flatten_arrow(cells: Any) -> Flat:
    """Flatten Arrow's lists without making a Python object of each child."""
    lists = cells.array.__arrow_array__().combine_chunks()
    children, counts = lists.flatten(), lists.value_lengths().fill_null(0).to_numpy().astype(np.int64)
    if str(children.type).startswith("struct"):
        fields = pd.DataFrame(_arrow_fields(children))
    elif str(children.type).startswith("dictionary"):
        fields = pd.DataFrame({TAG: children.to_pandas()})
    else:
        fields = _as_table(children.to_pylist())
    return Flat(fields, counts, np.zeros(len(counts), dtype=bool))


def _arrow_fields(records: Any, prefix: str = "") -> dict[str, pd.Series]:
    """Records within these are opened here, since as dicts they would lose their times and categories."""
    fields: dict[str, pd.Series] = {}
    for field, part in zip(records.type, records.flatten(), strict=True):
        if str(part.type).startswith("struct"):
            fields |= _arrow_fields(part, f"{prefix}{field.name}.")
        else:
            fields[prefix + field.name] = _from_arrow(part)
    return fields


def _from_arrow(field: Any) -> pd.Series:
    """Integers with gaps stay in Arrow, since floats would merge long IDs."""
    if field.null_count and str(field.type) in ("int64", "uint64"):
        return pd.Series(pd.arrays.ArrowExtensionArray(field))
    return field.to_pandas()


class Children(NamedTuple):
    """The encoded children, parent by parent, and oldest first. Their given order leaves no trace."""

    counts: np.ndarray  # (parents,)
    numbers: np.ndarray  # (numbers, children): unscaled, with NaN for a gap
    levels: np.ndarray  # (children, categorical fields)

    @property
    def parents(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def of(self, parents: np.ndarray) -> "Children":
        """`parents` has positions, in rising order."""
        kept = np.isin(self.parents, parents)
        return Children(self.counts[parents], self.numbers[:, kept], self.levels[kept])

    @staticmethod
    def join(parts: "tuple[Children, ...]") -> "Children":
        counts, numbers, levels = zip(*parts, strict=True)
        return Children(np.concatenate(counts), np.hstack(numbers), np.vstack(levels))
