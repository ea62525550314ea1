"""Time and peak memory on large, wide and awkward generated tables. Each case runs in a process of its own.

rows     50,000 and 500,000 training rows of make_friedman1, with a fifth as many test rows
poker    100,000 and 1,000,000 poker hands
catboost CatBoost on the same hands, with the suits one-hot: its default would take hours. Needs `peers`
huge     10,000,000 rows of make_friedman1, which are also saved and loaded
shapes   2,000 columns; 100 classes; a column of 50,000 levels; 500,000 test rows
threads  one thread against two
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness.fitting import finish_importing_torch
from harness.models import get_model
from harness.study import Rows, print_rows
from poker import poker_hands
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.metrics import root_mean_squared_error

from npt_sklearn import NPTClassifier, NPTRegressor, load
from npt_sklearn._hardware import Hardware
from npt_sklearn._model.memory import estimate_bytes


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


def measure(kind: str, n_train: int, n_test: int, params: dict[str, Any]) -> dict[str, Any]:
    X, y = generate(kind, n_train + n_test)
    classify, params = y.dtype.kind == "i", dict(params)
    name, reload = params.pop("model", "npt"), params.pop("reload", False)
    ours: dict[str, Any] = {"n_jobs": 1, "device": "cpu", "random_state": 0}
    if name == "npt":
        model = (NPTClassifier if classify else NPTRegressor)(**ours | params)
    else:
        model = get_model(name, cat_features=list(X.select_dtypes("category")), **params).build(classify)
    finish_importing_torch()
    before, began = peak_gigabytes(), time.perf_counter()
    model.fit(X[:n_train], y[:n_train])
    fitted, fit_peak = time.perf_counter(), peak_gigabytes()
    row = {"table": kind, "training rows": n_train, "test rows": n_test, "fit, s": fitted - began}
    row |= {
        "RMSE or log loss": error(model, X[n_train:], y[n_train:]),
        "predict, s": time.perf_counter() - fitted,
    }
    row |= {"peak GB after fit": fit_peak, "after predict": peak_gigabytes()}
    if name == "npt":
        hardware = Hardware.resolve("cpu", "float32", training=True)
        parts = estimate_bytes(model._model.network, model.settings_, n_train, hardware, training=True)
        estimate = before + sum(parts.values()) / 1e9
        row |= {
            "threads": model.n_jobs,
            "steps": model.n_steps_,
            "estimate ÷ peak": estimate / peak_gigabytes(),
        }
    if reload:
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder) / "model")
            del model
            loaded = load(Path(folder) / "model", device="cpu")
        row |= {"the error after load": error(loaded, X[n_train:], y[n_train:]), "peak GB": peak_gigabytes()}
    return row


def error(model: Any, X: Any, y: np.ndarray) -> float:
    if y.dtype.kind != "i":
        return root_mean_squared_error(y, model.predict(X))
    return -np.log((model.predict_proba(X) * (y[:, None] == model.classes_)).sum(1).clip(1e-7)).mean()


def peak_gigabytes() -> float:
    import resource  # which Windows lacks

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


CASES: dict[str, list[tuple[str, int, int, dict[str, Any]]]] = {
    "rows": [("friedman1", 50_000, 10_000, {}), ("friedman1", 500_000, 100_000, {})],
    "poker": [("poker", n_rows, 50_000, {}) for n_rows in (100_000, 1_000_000)],
    "catboost": [
        ("poker", n_rows, 50_000, {"model": "catboost", "one_hot_max_size": 4})
        for n_rows in (100_000, 1_000_000)
    ],
    "huge": [("friedman1", 10_000_000, 2_000, {"max_time": 240, "reload": True})],
    # The peak comes within the first steps, so these stop early.
    "shapes": [
        ("2,000 columns", 1_000, 200, {"max_steps": 20}),
        ("100 classes", 20_000, 4_000, {"max_steps": 100}),
        ("50,000 levels", 100_000, 4_000, {"max_steps": 50}),
        ("friedman1", 200, 500_000, {"max_steps": 50}),
    ],
    "threads": [("friedman1", 50_000, 10_000, {"max_steps": 200, "n_jobs": n}) for n in (1, 2)],
}


def run(study: str) -> Rows:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for case in CASES[study]:
            yield pool.submit(measure, *case).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=CASES)
    print_rows(run(parser.parse_args().study))
