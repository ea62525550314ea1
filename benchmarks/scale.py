"""Time and peak memory on large, wide and awkward generated tables. Each case runs in a process of its own.

rows     50,000 and 500,000 training rows of make_friedman1, with a fifth as many test rows
shapes   2,000 columns; 100 classes; a column of 50,000 levels; 500,000 test rows
threads  one thread against two
"""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from harness.fitting import finish_importing_torch
from harness.study import Rows, print_rows
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.metrics import accuracy_score, root_mean_squared_error

from npt_sklearn import NPTClassifier, NPTRegressor


def generate(kind: str, n_rows: int) -> tuple[Any, np.ndarray]:
    if kind == "100 classes":
        return make_blobs(n_rows, 20, centers=100, cluster_std=5, random_state=0)
    X, y = make_friedman1(n_rows, 2_000 if kind == "2,000 columns" else 20, noise=1, random_state=0)
    if kind == "50,000 levels":
        return pd.DataFrame(X).assign(code=[f"c{i % 50_000}" for i in range(n_rows)]).rename(columns=str), y
    return X, y


def measure(kind: str, n_train: int, n_test: int, params: dict[str, Any]) -> dict[str, Any]:
    X, y = generate(kind, n_train + n_test)
    classify = y.dtype.kind == "i"
    common: dict[str, Any] = {"n_jobs": 1, "device": "cpu", "random_state": 0}
    model = (NPTClassifier if classify else NPTRegressor)(**common | params)
    finish_importing_torch()
    began = time.perf_counter()
    model.fit(X[:n_train], y[:n_train])
    fitted, fit_peak = time.perf_counter(), peak_gigabytes()
    predicted = model.predict(X[n_train:])
    return {
        "table": kind,
        "training rows": n_train,
        "test rows": n_test,
        "threads": model.n_jobs,
        "steps": model.n_steps_,
        "fit, s": fitted - began,
        "predict, s": time.perf_counter() - fitted,
        "peak GB after fit": fit_peak,
        "after predict": peak_gigabytes(),
        "RMSE or accuracy": (accuracy_score if classify else root_mean_squared_error)(y[n_train:], predicted),
    }


def peak_gigabytes() -> float:
    import resource  # which Windows lacks

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


CASES: dict[str, list[tuple[str, int, int, dict[str, Any]]]] = {
    "rows": [("friedman1", 50_000, 10_000, {}), ("friedman1", 500_000, 100_000, {})],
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
