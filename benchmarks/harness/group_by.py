"""The flat table that a careful user would make for a tree, from a table whose cells hold child rows."""

import numpy as np
import pandas as pd
import pyarrow as pa

from . import InputError
from .inputs import Frames

MAX_LEVELS = 40
COMMON = 0.15  # Numbers are averaged within the levels that this share of the training parents have.


def group_by(train: pd.DataFrame, test: pd.DataFrame, nested: list[str]) -> Frames:
    """The training rows alone decide which levels count. A column `date` is the parent's time."""
    table, n_train = pd.concat([train, test], ignore_index=True), len(train)
    summaries = [
        _summary(_children(table, name), table.index, n_train).add_prefix(f"{name}: ") for name in nested
    ]
    flat = pd.concat([table.drop(columns=nested), *summaries], axis=1)
    flat = flat.loc[:, flat[:n_train].nunique(dropna=False) > 1]
    return flat[:n_train], flat[n_train:]


def _children(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Indexed by the parent, and oldest first. The first date or duration becomes `age`, in days."""
    lists = pa.table({name: table[name]})[name].combine_chunks()
    children = pa.Table.from_struct_array(lists.flatten()).to_pandas()
    children.index = pd.Index(lists.value_parent_indices().to_numpy(), name="parent")
    for field in children.select_dtypes(["datetime", "timedelta"]).columns[:1]:
        when = children.pop(field)
        if when.dtype.kind == "M" and "date" not in table:
            raise InputError(f"To age the children in {name!r}, the peers need the parent's time as `date`.")
        age = table["date"].to_numpy()[children.index] - when if when.dtype.kind == "M" else -when
        children["age"] = age / pd.Timedelta(days=1)
        children = children.iloc[np.lexsort((-children["age"], children.index))]
    return children


def _summary(children: pd.DataFrame, everyone: pd.Index, n_train: int) -> pd.DataFrame:
    numbers, parents = list(children.select_dtypes("number")), children.groupby("parent")
    sizes = parents.size()
    totals = [sizes.rename("count"), parents[numbers].sum().add_suffix(" sum")]
    others = [parents[numbers].agg(how).add_suffix(f" {how}") for how in ("mean", "std", "min", "max")]
    if "age" in children:
        others.append(parents.tail(1).drop(columns="age").add_suffix(" latest"))
    for field in children.columns.drop(numbers):
        totals.append(parents[field].nunique().rename(f"{field} distinct"))
        within = children.groupby(["parent", field], observed=True)
        counts = within.size().unstack()
        n_parents = counts[counts.index < n_train].count().nlargest(MAX_LEVELS)
        totals.append(
            counts[n_parents.index[n_parents >= 5]].div(sizes, axis=0).add_prefix(f"{field} share ")
        )
        common = n_parents.index[n_parents >= COMMON * n_train]
        others += [within[x].mean().unstack()[common].add_prefix(f"{x} mean in {field} ") for x in numbers]
    filled = [part.reindex(everyone).fillna(0) for part in totals]
    return pd.concat(filled + [part.reindex(everyone) for part in others], axis=1)
