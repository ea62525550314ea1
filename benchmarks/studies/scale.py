"""Time and peak memory on large, wide and awkward generated tables, each in a process of its own."""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from harness.fitting import finish_importing_torch, stopwatch
from harness.models import get_model
from harness.study import Rows, study
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.metrics import root_mean_squared_error

from npt_sklearn._hardware import Hardware
from npt_sklearn._model.memory import estimate_bytes
from studies.poker import poker_hands

#: Each is a kind of table, its training rows, its test rows and the steps.
SHAPES = (
    ("2,000 columns", 1_000, 200, 20),
    ("100 classes", 20_000, 4_000, 100),
    ("50,000 levels", 100_000, 4_000, 50),
    ("friedman1", 200, 500_000, 50),
)
OF_A_WHOLE_FIT = "error", "steps", "fit, s", "predict, s"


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
    model = get_model("npt", device="cpu", **params).build(y.dtype.kind == "i")
    times: dict[str, float] = {}
    finish_importing_torch()
    before = peak_gigabytes()
    with stopwatch(times, "fit"):
        model.fit(X[:n_train], y[:n_train])
    after_fit = peak_gigabytes()
    with stopwatch(times, "predict"):
        found = error(model, X[n_train:], y[n_train:])
    hardware = Hardware.resolve("cpu", "float32", training=True)
    parts = estimate_bytes(model._model.network, model.settings_, n_train, hardware, training=True)
    return {
        "table": kind,
        "training rows": n_train,
        "test rows": n_test,
        "error": found,
        "steps": model.n_steps_,
        "fit, s": round(times["fit_cpu_s"]),
        "predict, s": round(times["predict_cpu_s"], 1),
        "peak GB after fit": after_fit,
        "after predict": peak_gigabytes(),
        "estimate ÷ peak": (before + sum(parts.values()) / 1e9) / peak_gigabytes(),
    }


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
    """Time and peak memory on an easy table, and on up to a million poker hands."""
    for kind, n_rows in ("friedman1", 100_000), ("poker", 100_000), ("poker", 1_000_000):
        yield in_new_process(measure, kind, n_rows, 50_000, {})


@study()
def shapes() -> Rows:
    """The peak memory with very many columns, classes, levels or test rows. It comes in the first steps."""
    for kind, n_train, n_test, steps in SHAPES:
        row = in_new_process(measure, kind, n_train, n_test, {"max_steps": steps})
        yield {name: value for name, value in row.items() if name not in OF_A_WHOLE_FIT}
