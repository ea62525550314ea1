"""Cells that each hold any number of child rows, tags or numbers, as one flat table."""

import itertools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..parsing import nine_in_ten
from ..values import Distinct, as_text, is_gap, object_array

TAG = ""  # the name of the one field of children that are bare tags or numbers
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
    found = [cell for cell in cells if isinstance(cell, _COLLECTIONS)]
    n_others = sum(not (isinstance(cell, _COLLECTIONS) or is_gap(cell)) for cell in cells)
    are_keys = all(
        type(cell) is tuple and len(cell) == len(found[0]) and not any(isinstance(x, Mapping) for x in cell)
        for cell in found
    )
    return nine_in_ten(len(found), len(found) + n_others) and not are_keys


def holds_joined_tags(column: Distinct) -> bool:
    """Strings such as "E12 E7", whose few parts recur in any place. Those of a date or a code keep theirs."""
    lists = [split_tags(value) for value in column.values[:: len(column.values) // 1000 + 1]]
    places = pd.DataFrame([(tag, place) for tags in lists for place, tag in enumerate(tags)], columns=[0, 1])
    if len(places) < 1.5 * len(lists) or not nine_in_ten(places[0].duplicated(keep=False).sum(), len(places)):
        return False
    return nine_in_ten((places.groupby(0)[1].transform("nunique") > 1).sum() * 1.2, len(places))


def split_tags(cell: Any) -> list[str]:
    return [] if is_gap(cell) else list(filter(None, _SEPARATORS.split(as_text(cell) or str(cell))))


def flatten(cells: pd.Series | np.ndarray, joined: bool = False) -> Flat:
    """With `joined`, a cell that is no collection is a string of tags."""
    if _is_arrow_list(cells):
        return _flatten_arrow(cells)
    sets = [split_tags(c) if joined and not isinstance(c, _COLLECTIONS) else c for c in cells]
    odd = np.array([not (isinstance(cell, _COLLECTIONS) or is_gap(cell)) for cell in sets])
    sets = [cell if isinstance(cell, _COLLECTIONS) else () for cell in sets]
    counts, filled = np.array(list(map(len, sets))), list(filter(len, sets))
    if filled and all(isinstance(cell, pd.DataFrame) for cell in filled):
        return Flat(pd.concat(filled, ignore_index=True), counts, odd)
    filled = [cell.to_dict("records") if isinstance(cell, pd.DataFrame) else cell for cell in filled]
    return Flat(_as_table(list(itertools.chain.from_iterable(filled))), counts, odd)


def _as_table(children: list[Any]) -> pd.DataFrame:
    """Records give their keys as fields, and sequences their positions."""
    types = set(map(type, children))
    if any(issubclass(each, Mapping) for each in types):
        return pd.DataFrame([child if isinstance(child, Mapping) else {} for child in children])
    if types and all(issubclass(each, list | tuple | np.ndarray) for each in types):
        return pd.DataFrame(list(map(tuple, children)))
    return pd.DataFrame({TAG: object_array(children)}).infer_objects()


def _is_arrow_list(cells: pd.Series | np.ndarray) -> bool:
    return isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.type is list


def _flatten_arrow(cells: Any) -> Flat:
    """Without making a Python object of each child."""
    lists = cells.array.__arrow_array__().combine_chunks()
    children, counts = lists.flatten(), lists.value_lengths().fill_null(0).to_numpy().astype(np.int64)
    if str(children.type).startswith("struct"):
        parts = zip(children.type, children.flatten(), strict=True)
        fields = pd.DataFrame({field.name: part.to_pandas() for field, part in parts})
    else:
        fields = _as_table(children.to_pylist())
    return Flat(fields, counts, np.zeros(len(counts), dtype=bool))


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
