"""Tables whose cells hold child rows, as they come, beside CatBoost on a careful group-by.

tables     the error and time on each parquet file in --data-dir. Its column `test` marks the rows to score.
           With --out, they also go into a results.csv that publish.py takes
parts      the error without each part of the pooling, over the default's; and so for the time, in brackets
generated  a target that no fixed aggregate gives; and tags in lists or strings, beside a column for each
memory     two million children; and one parent with 100,000 children among 10,000 with five
"""

import argparse
import json
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness.datasets import Dataset, Fold
from harness.fitting import evaluate
from harness.group_by import group_by
from harness.models import get_model
from harness.store import Row, Store
from harness.study import Rows, print_rows
from harness.versions import versions_of
from scale import peak_gigabytes

from npt_sklearn import nest


def no_attention(_: Any, h: Any, parents: Any, n_parents: int) -> Any:
    return h.new_zeros(len(h), n_parents, h.shape[2])


#: What to replace in npt_sklearn, and by what.
PARTS: dict[str, tuple[str, Any]] = {
    "aggregates alone": ("_encoding.columns.sets.N_POOLED", 0),
    "learnt pooling alone": ("_encoding.columns.sets.select", lambda *_: [0]),
    "no pooling by attention": ("_networks.sets.SetNetwork._attended", no_attention),
    "with attention between children": ("_table.pooling.ATTENDING_EFFORT", 1),
}


def read(path: Path) -> Dataset:
    return as_dataset(path.stem, pq.read_table(path))


def as_dataset(name: str, table: pa.Table) -> Dataset:
    X = table.to_pandas(types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_list(kind) else None)
    X = X.sort_values("test", kind="stable", ignore_index=True)
    test, y = X.pop("test"), X.pop("target")
    return Dataset(name, X, y, [Fold(np.flatnonzero(~test), np.flatnonzero(test))])


def measure(table: Dataset, model: str, seed: int = 0) -> Row:
    """As a row of results.csv. A peer's fit time includes its group-by."""
    began, recipe = time.process_time(), get_model(model).with_seed(seed)
    if model != "npt":
        table = replace(table, X=group_by(table.X, len(table.folds[0][0])))
    preparing, measures = time.process_time() - began, evaluate(recipe, table, 0).measures
    row = {"dataset": table.name, "model": model, "fold": 0, "status": "ok"} | measures
    return row | {
        "fit_cpu_s": preparing + measures["fit_cpu_s"],
        "params": json.dumps(recipe.params),
        "versions": json.dumps(versions_of(recipe, table.is_classification)),
    }


def error_of(row: Row) -> float:
    return row["log_loss"] if "log_loss" in row else row["rmse"]


def error_and_time(table: Dataset, model: str = "npt") -> tuple[float, float]:
    row = measure(table, model)
    return error_of(row), row["fit_cpu_s"]


def tables(datasets: Iterator[Dataset], seed: int, store: Store | None) -> Rows:
    results = []
    for table in datasets:
        ours, *peers = (measure(table, model, seed) for model in ("npt", "catboost", "catboost-stopped"))
        results += [ours, *peers]
        if store:
            store.write_results(results)
        ratios = {f"÷ {peer['model']}": error_of(ours) / error_of(peer) for peer in peers}
        times = {f"{row['model']}, s": row["fit_cpu_s"] for row in (ours, *peers)}
        yield {"table": table.name, "our error": error_of(ours)} | ratios | times


def parts(datasets: Iterator[Dataset]) -> Rows:
    for table in datasets:
        (usual, usual_seconds), row = error_and_time(table), {"table": table.name}
        for part, (name, value) in PARTS.items():
            with patch(f"npt_sklearn.{name}", value):
                error, seconds = error_and_time(table)
            row[part] = f"{error / usual:.3f} ({seconds / usual_seconds:.1f})"
        yield row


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


def generated() -> Rows:
    rng, test = np.random.default_rng(0), np.arange(3_500) >= 2_500
    X, y = customers(rng.poisson(15, len(test)))
    table = as_dataset("recent books", pa.Table.from_pandas(X.assign(target=y, test=test)))
    ours, theirs = error_and_time(table)[0], error_and_time(table, "catboost")[0]
    yield {"table": table.name, "R²": 1 - ours**2 / y[test].var(), "error ÷ the peer's": ours / theirs}

    for n_tags, chance in (20, 0.2), (200, 0.1):
        has = rng.random((len(test), n_tags)) < chance
        y = has @ rng.normal(size=n_tags) + 2 * has[:, 0] * has[:, 1] + 0.3 * rng.normal(size=len(test))
        table = replace(table, X=pd.DataFrame(has).add_prefix("has "), y=pd.Series(y))
        lists = [[f"tag{i}" for i in rng.permutation(np.flatnonzero(row))] for row in has]
        theirs = error_and_time(table)[0]
        for form, cells in ("lists", lists), ("strings", list(map("|".join, lists))):
            ours = error_and_time(replace(table, X=pd.DataFrame({"tags": cells})))[0]
            name = f"{chance * n_tags:.0f} of {n_tags} tags, as {form}"
            yield {"table": name, "R²": 1 - ours**2 / y[test].var(), "error ÷ the peer's": ours / theirs}


def measure_memory(name: str, sizes: np.ndarray) -> dict[str, Any]:
    (X, y), began = customers(sizes), time.process_time()
    get_model("npt", max_steps=50).build(False).fit(X, y).predict(X)
    return {"table": name, "fit and predict, s": time.process_time() - began, "peak GB": peak_gigabytes()}


def memory() -> Rows:
    cases = {
        "100,000 × 20": np.full(100_000, 20),
        "10,000 × 5, and 1 × 100,000": np.r_[[5] * 10_000, 100_000],
    }
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        yield from pool.map(measure_memory, cases, cases.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["tables", "parts", "generated", "memory"])
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the models in `tables`")
    parser.add_argument("--out", type=Path, help="a folder for the results of `tables`")
    args = parser.parse_args()
    if args.study in ("generated", "memory"):
        print_rows(generated() if args.study == "generated" else memory())
    elif not (args.data_dir and (paths := sorted(args.data_dir.glob("*.parquet")))):
        parser.error("Give --data-dir, a folder of parquet files.")
    elif args.study == "parts":
        print_rows(parts(map(read, paths)))
    else:
        print_rows(tables(map(read, paths), args.seed, args.out and Store(args.out)))
