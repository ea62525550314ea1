"""Tables whose cells hold child rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from harness.datasets import Dataset, Fold
from harness.fitting import evaluate
from harness.local import as_frame
from harness.models import get_model
from harness.study import Rows, study

from npt_sklearn import nest


def customers(sizes: np.ndarray, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Each has so many orders. The target is what they spent on books in their last 30 days."""
    rng, owners = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    dates = pd.Timestamp("2022") + pd.to_timedelta(rng.integers(365, size=len(sizes)), "D")
    ages, amounts = rng.integers(1, 120, len(owners)), rng.lognormal(3, 0.6, len(owners)).round(2)
    kinds = rng.choice(["books", "food", "games", "tools"], len(owners))
    placed = dates[owners] - pd.to_timedelta(ages, "D")
    orders = pd.DataFrame({"id": owners, "placed": placed, "kind": kinds, "amount": amounts})
    X = nest(pd.DataFrame({"id": range(len(sizes)), "date": dates}), orders, on="id", name="orders")
    return X.drop(columns="id"), np.bincount(owners, amounts * (kinds == "books") * (ages <= 30), len(sizes))


@study()
def child_targets(n_train: int = 2_500, n_test: int = 1_000) -> Rows:
    """A target that no fixed aggregate gives, beside CatBoost; and tags, beside a column for each."""

    def error(table: Dataset, model: str = "npt") -> float:
        return evaluate(get_model(model), table, 0).measures["rmse"]

    def compared(table: Dataset, peers_error: float) -> dict[str, Any]:
        ours, variance = error(table), table.y[n_train:].var(ddof=0)
        return {"target": table.name, "R²": 1 - ours**2 / variance, "error ÷ the peer's": ours / peers_error}

    rng, n_rows = np.random.default_rng(0), n_train + n_test
    X, y = customers(rng.poisson(15, n_rows))
    folds = [Fold(*np.split(np.arange(n_rows), [n_train]))]
    table = Dataset("recent books", as_frame(pa.Table.from_pandas(X)), pd.Series(y), folds)
    yield compared(table, error(table, "catboost"))

    for n_tags, chance in (20, 0.2), (200, 0.1):
        has = rng.random((n_rows, n_tags)) < chance
        y = has @ rng.normal(size=n_tags) + 2 * has[:, 0] * has[:, 1] + 0.3 * rng.normal(size=n_rows)
        table = replace(table, X=pd.DataFrame(has).add_prefix("has "), y=pd.Series(y))
        lists = [[f"tag{i}" for i in rng.permutation(np.flatnonzero(row))] for row in has]
        theirs = error(table)
        for form, cells in ("lists", lists), ("strings", list(map("|".join, lists))):
            name = f"{chance * n_tags:.0f} of {n_tags} tags, as {form}"
            yield compared(replace(table, name=name, X=pd.DataFrame({"tags": cells})), theirs)
