"""Time and peak memory on large, wide and awkward generated tables, each in a process of its own."""

import runpy
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness.fitting import finish_importing_torch, stopwatch
from harness.models import get_model
from harness.study import Rows, study
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.metrics import root_mean_squared_error

from npt_sklearn import load
from npt_sklearn._hardware import Hardware
from npt_sklearn._model.memory import estimate_bytes
from studies.poker import poker_hands

PARTITION_ROWS = 20_000


def generate(kind: str, n_rows: int) -> tuple[Any, np.ndarray]:
    if kind == "poker":
        hands, kinds = poker_hands(n_rows, 0)
        return hands, kinds.cat.codes.to_numpy()
    if kind == "100 classes":
        return make_blobs(n_rows, 20, centers=100, cluster_std=5, random_state=0)
    X, y = make_friedman1(n_rows, 2_000 if kind == "2,000 columns" else 20, noise=1, random_state=0)
    if kind == "50,000 levels":
        return pd.DataFrame(X).assign(code=[f"c{i % 50_000}" for i in range(n_rows)]).rename(columns=str), y
    return X, y


def measure(kind: str, n_train: int, n_test: int, name: str, params: dict[str, Any]) -> dict[str, Any]:
    X, y = generate(kind, n_train + n_test)
    given = {"device": "cpu"} if name == "npt" else {"cat_features": list(X.select_dtypes("category"))}
    model = get_model(name, **given, **params).build(y.dtype.kind == "i")
    row: dict[str, Any] = {"table": kind, "training rows": n_train, "model": name}
    finish_importing_torch()
    before = peak_gigabytes()
    with stopwatch(row, "fit"):
        model.fit(X[:n_train], y[:n_train])
    row["peak GB after fit"] = peak_gigabytes()
    with stopwatch(row, "predict"):
        row["error"] = error(model, X[n_train:], y[n_train:])
    row["after predict"] = peak_gigabytes()
    if name == "npt":
        hardware = Hardware.resolve("cpu", "float32", training=True)
        parts = estimate_bytes(model._model.network, model.settings_, n_train, hardware, training=True)
        row["steps"] = model.n_steps_
        row["estimate ÷ peak"] = (before + sum(parts.values()) / 1e9) / peak_gigabytes()
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder) / "model")
            del model
            load(Path(folder) / "model", device="cpu").predict(X[n_train:][:2_000])
        row["after save and load"] = peak_gigabytes()
    return row


def error(model: Any, X: Any, y: np.ndarray) -> float:
    if y.dtype.kind != "i":
        return root_mean_squared_error(y, model.predict(X))
    return -np.log((model.predict_proba(X) * (y[:, None] == model.classes_)).sum(1).clip(1e-7)).mean()


def peak_gigabytes() -> float:
    import resource  # Windows lacks it.

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def in_new_process(function: Callable[..., dict[str, Any]], *args: Any) -> dict[str, Any]:
    """A process's peak memory never falls, so each case needs a new one."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


@study()
def large() -> Rows:
    """Time and peak memory on up to a million poker hands, and up to ten million rows of friedman1."""
    for n_rows in 100_000, 1_000_000:
        yield in_new_process(measure, "poker", n_rows, 50_000, "npt", {})
    for n_rows in 50_000, 500_000:
        yield in_new_process(measure, "friedman1", n_rows, n_rows // 5, "npt", {})
    yield in_new_process(measure, "friedman1", 10_000_000, 2_000, "npt", {"max_time": 240})


@study()
def large_catboost() -> Rows:
    """CatBoost on the same hands, with the suits one-hot, since its default would take hours."""
    for n_rows in 100_000, 1_000_000:
        yield in_new_process(measure, "poker", n_rows, 50_000, "catboost", {"one_hot_max_size": 4})


@study()
def shapes() -> Rows:
    """The peak memory with very many columns, classes, levels or test rows. It comes in the first steps."""
    yield in_new_process(measure, "2,000 columns", 1_000, 200, "npt", {"max_steps": 20})
    yield in_new_process(measure, "100 classes", 20_000, 4_000, "npt", {"max_steps": 100})
    yield in_new_process(measure, "50,000 levels", 100_000, 4_000, "npt", {"max_steps": 50})
    yield in_new_process(measure, "friedman1", 200, 500_000, "npt", {"max_steps": 50})


@study()
def dask_memory() -> Rows:
    """A worker's peak memory while examples/dask_scoring.py scores 5 partitions, and 100."""
    import dask.dataframe as dd  # Only here, since it would add to the peak of the other studies.
    from harness.cluster import local_client

    score = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "dask_scoring.py"))["score"]
    X, y = make_friedman1(PARTITION_ROWS, 20, random_state=0)
    X = pd.DataFrame(X).rename(columns=str)
    model = get_model("npt", max_steps=20, device="cpu").build(False).fit(X[:1000], y[:1000])
    for n_partitions in 5, 100:
        with tempfile.TemporaryDirectory() as folder, local_client(1) as client:
            for number in range(n_partitions):
                X.to_parquet(Path(folder, f"{number}.parquet"))
            score(client, model, dd.read_parquet(folder)).to_parquet(Path(folder, "scores"))
            (peak,) = client.run(peak_gigabytes).values()
        yield {"partitions": n_partitions, "peak GB": peak}
