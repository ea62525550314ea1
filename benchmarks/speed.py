"""Speed beside RealMLP and CatBoost, on one thread. Needs the `peers` extra.

fit      CPU seconds of each default fit, and our error when max_time is CatBoost's own fit time
latency  milliseconds to predict one row against 10,000 training rows
"""

import statistics
import timeit
from functools import partial
from typing import Any

from harness.fitting import evaluate, limited_threads
from harness.models import get_model
from harness.study import Rows, Split, run_studies


def fit(split: Split) -> Rows:
    def measure(name: str, **params: Any) -> dict[str, Any]:
        measures = evaluate(get_model(name, **params), split.dataset, 0).measures
        return measures | {"error": measures["log_loss" if split.is_classification else "rmse"]}

    ours, realmlp, catboost = measure("npt"), measure("realmlp"), measure("catboost")
    hurried = measure("npt", max_time=catboost["fit_s"])
    yield {
        "NPT, s": ours["fit_cpu_s"],
        "RealMLP, s": realmlp["fit_cpu_s"],
        "CatBoost, s": catboost["fit_cpu_s"],
        "error ÷ CatBoost": ours["error"] / catboost["error"],
        "the same at equal time": hurried["error"] / catboost["error"],
        "time taken ÷ max_time": hurried["fit_s"] / catboost["fit_s"],
    }


def latency(split: Split) -> Rows:
    """Neither model's time to predict depends on how long it has trained, so both train briefly."""
    milliseconds = {}
    for model in get_model("npt", max_steps=20), get_model("realmlp", n_epochs=1):
        X, row = model.prepare(split.X_train[:10_000], split.X_test[:1])
        estimator = model.build(split.is_classification)
        with limited_threads(1):
            estimator.fit(X, split.y_train[:10_000].to_numpy())
            times = timeit.repeat(partial(estimator.predict, row), number=1, repeat=100)
        milliseconds[model.name] = 1000 * statistics.median(times)
    ours, theirs = milliseconds.values()
    yield {"NPT, ms": ours, "RealMLP, ms": theirs, "ratio": ours / theirs}


if __name__ == "__main__":
    run_studies(
        __doc__,
        {
            "fit": (fit, "boston,credit_g,concrete,sick,spambase,cpu_act,california_housing"),
            "latency": (latency, "california_housing,adult,letter"),
        },
    )
