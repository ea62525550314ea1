"""Putting parents and their child rows into one Arrow table."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike


def children_of(parents: pd.Index, children: pd.DataFrame) -> pa.ListArray:
    """A list for each of the distinct `parents`: the `children` that have it as their index, in order."""
    owners = parents.get_indexer(children.index)
    order = np.argsort(owners, kind="stable")
    order = order[owners[order] >= 0]
    rows = _to_arrow(children.iloc[order], words=pa.string())
    starts = np.searchsorted(owners[order], np.arange(len(parents) + 1))
    return pa.ListArray.from_arrays(starts, rows.to_struct_array().combine_chunks())


def history_of(parents: pd.DataFrame, events: pd.DataFrame, key: str, days: float = np.inf) -> pa.ListArray:
    """A list for each parent: the `events` with its `key` from the `days` before its date, oldest first."""
    places = pd.RangeIndex(len(parents))
    pairs = parents[[key]].assign(parent=places, now=parents["date"]).merge(events, on=key)
    earlier = pairs[(pairs["now"] - pairs["date"]).dt.days.between(1, days)]
    earlier = earlier.sort_values("date", kind="stable").set_index("parent")
    return children_of(places, earlier.drop(columns=[key, "now"]))


def random_quarter(groups: pd.Index | pd.Series) -> np.ndarray:
    """True for the rows of a quarter of the groups, and always the same quarter."""
    codes, distinct = pd.factorize(np.asarray(groups), sort=True)
    ranks = np.random.RandomState(0).permutation(len(distinct))
    return ranks[codes] < len(distinct) / 4


def nested_table(
    parents: pd.DataFrame, lists: dict[str, pa.ListArray], test: ArrayLike, target: ArrayLike
) -> pa.Table:
    """The parents' own columns, their lists, `test` and `target`: a category for words, or else floats."""
    own = _to_arrow(parents, words=pa.large_string())
    y = np.asarray(target)
    last = {"test": np.asarray(test), "target": pd.Categorical(y) if y.dtype.kind == "U" else y.astype(float)}
    return pa.table({name: own[name] for name in own.column_names} | lists | last)


def _to_arrow(frame: pd.DataFrame, words: pa.DataType) -> pa.Table:
    """With the same types for words and dates in any version of pandas."""
    kinds = {pa.string(): words, pa.large_string(): words, pa.timestamp("ns"): pa.timestamp("us")}
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return table.cast(pa.schema({field.name: kinds.get(field.type, field.type) for field in table.schema}))
