"""Speed beside CatBoost, on one thread. Needs the `peers` extra.

fit      CPU seconds of each default fit, and our error when max_time is CatBoost's own fit time
predict  CPU seconds to predict the test rows, beside CatBoost
step     the time and arithmetic of a training step, beside the core's peak on one large product
latency  milliseconds to predict one row
operations  how many a step and a prediction launch
"""

import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from harness.fitting import evaluate, limited_threads
from harness.inputs import categorical_columns
from harness.models import get_model
from harness.study import Rows, Split, run_studies
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode


def fit(split: Split) -> Rows:
    def measure(name: str, **params: Any) -> dict[str, Any]:
        measures = evaluate(get_model(name, **params), split.dataset, 0).measures
        return measures | {"error": measures["log_loss" if split.is_classification else "rmse"]}

    ours, catboost = measure("npt"), measure("catboost")
    hurried = measure("npt", max_time=catboost["fit_s"])
    yield {
        "NPT, s": ours["fit_cpu_s"],
        "CatBoost, s": catboost["fit_cpu_s"],
        "error ÷ CatBoost": ours["error"] / catboost["error"],
        "the same at equal time": hurried["error"] / catboost["error"],
        "time taken ÷ max_time": hurried["fit_s"] / catboost["fit_s"],
    }


def predict(split: Split) -> Rows:
    seconds = {}
    for model in get_model("npt"), get_model("catboost"):
        X, X_test = model.prepare(split.X_train, split.X_test)
        estimator = model.build(split.is_classification)
        extras = {} if model.is_ours else {"cat_features": categorical_columns(X)}
        threads = (
            {} if model.is_ours else {"thread_count": 1}
        )  # CatBoost predicts on all, whatever it was fitted on
        with limited_threads(1):
            estimator.fit(X, split.y_train.to_numpy(), **extras)
            seconds[model.name] = median_seconds(partial(estimator.predict, X_test, **threads), 5)
    ours, theirs = seconds.values()
    yield {"NPT, s": ours, "CatBoost, s": theirs, "ratio": ours / theirs}


def step(split: Split) -> Rows:
    """What 100 more steps add to a fit of 20."""

    def cost(n_steps: int) -> np.ndarray:
        model = split.npt(max_steps=n_steps, validation_fraction=0)
        with FlopCounterMode(display=False) as counter:
            model.fit(split.X_train, split.y_train)
        return np.array(
            [counter.get_total_flops(), median_seconds(partial(model.fit, split.X_train, split.y_train), 3)]
        )

    flops, seconds = (cost(120) - cost(20)) / 100
    square = torch.randn(1024, 1024)
    with limited_threads(1):
        peak = 2 * 1024**3 / median_seconds(lambda: square @ square, 9)
    yield {"ms": 1000 * seconds, "MFLOP": flops / 1e6, "share of the peak": flops / seconds / peak}


def median_seconds(call: Callable[[], Any], repeats: int) -> float:
    return statistics.median(timeit.repeat(call, timer=time.process_time, number=1, repeat=repeats))


def latency(split: Split) -> Rows:
    row = split.X_test[:1]
    model = split.npt(transductive=False).fit(split.X_train, split.y_train)
    forms = {"a frame, ms": row, "a record, ms": row.to_dict("records")}
    yield {name: 1000 * median_seconds(partial(model.predict, X), 300) for name, X in forms.items()}


def operations(split: Split) -> Rows:
    """A step's are what 20 more steps add to a fit of 20. Views launch nothing, and are not counted."""

    class Count(TorchDispatchMode):
        total = 0

        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            self.total += not function.is_view
            return function(*args, **kwargs or {})

    def count(call: Callable[..., Any], *args: Any) -> int:
        with Count() as counter:
            call(*args)
        return counter.total

    for params in {}, {"architecture": "paper", "optimizer": "lamb"}:
        short, long = (split.npt(max_steps=n, validation_fraction=0, **params) for n in (20, 40))
        steps = count(long.fit, split.X_train, split.y_train) - count(short.fit, split.X_train, split.y_train)
        model = split.npt(max_steps=20, **params).fit(split.X_train, split.y_train)
        rows = split.X_train[:800]
        yield {
            "model": model.architecture,
            "a step": steps // 20,
            "predicting 800 rows": count(model.predict, rows),
        }


if __name__ == "__main__":
    run_studies(
        __doc__,
        {
            "fit": (fit, "boston,credit_g,concrete,sick,spambase,cpu_act,california_housing"),
            "predict": (predict, "protein"),
            "step": (step, "concrete,spambase,california_housing"),
            "latency": (latency, "california_housing,adult,letter"),
            "operations": (operations, "concrete"),
        },
    )
