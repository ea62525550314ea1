"""Each part of the model on a device, against the CPU. They need no pytest, so any machine can run them."""

import copy
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from numpy.testing import assert_allclose

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor, NPTSurvival, load

close = partial(assert_allclose, atol=5e-3)
SMALL: dict[str, Any] = {
    "n_estimators": 2,
    "embedding_dim": 4,
    "n_layers": 2,
    "max_steps": 60,
    "learning_rate": 0.02,
    "random_state": 0,
}


def table(n_rows: int = 500) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    size, shop, good = rng.normal(size=n_rows), rng.integers(60, size=n_rows), rng.random(n_rows) < 0.5
    notes = [
        f"{'fine' if g else 'poor'} item {n}"
        for g, n in zip(good, rng.integers(99, size=n_rows), strict=True)
    ]
    X = pd.DataFrame(
        {"size": size, "noise": rng.normal(size=n_rows), "shop": [f"s{i}" for i in shop], "note": notes}
    )
    return X, 2 * size + np.sin(shop) + good


def on_both(model: Any) -> tuple[Any, Any]:
    """The model in float32, and the same from a file on the CPU."""
    with tempfile.TemporaryDirectory() as folder:
        model.set_params(precision="float32").save(Path(folder) / "model")
        return model, load(Path(folder) / "model", device="cpu")


def ids_text_and_explanations(device: str, architecture: Any) -> None:
    X, y = table()
    model = NPTRegressor(architecture=architecture, device=device, **SMALL).fit(X, y)
    assert model.settings_.device == device and model.score(X, y) > 0.7
    here, cpu = on_both(model)
    close(here.predict(X), cpu.predict(X))
    close(here.predict(X, quantiles=[0.1, 0.9]), cpu.predict(X, quantiles=[0.1, 0.9]))
    close(here.explain(X[:20])[0], cpu.explain(X[:20])[0])
    close(*(each.with_context(X[:99], -y[:99], append=True).predict(X) for each in (here, cpu)))


def read_out_regions_and_tf32(device: str) -> None:
    X = np.random.default_rng(0).random((1500, 2))
    y = np.sin(14 * X[:, 0] + 9 * X[:, 1])
    here, cpu = on_both(NPTRegressor(device=device, max_context=400, **SMALL).fit(X[:1200], y[:1200]))
    assert here._model.read_out.share > 0 and here.score(X[1200:], y[1200:]) > 0.7
    expected, before = cpu.predict(X[1200:]), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        # Rounding may put a row that lies on a border into the other region.
        assert np.quantile(np.abs(copy.deepcopy(here).predict(X[1200:]) - expected), 0.95) < 1e-3
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision(before)
    assert (here.neighbors(X[1200:], 1)[1] == cpu.neighbors(X[1200:], 1)[1]).mean() > 0.9


def classes_and_the_test_batch(device: str, architecture: Any) -> None:
    X, y = table(900)
    X, y = X[["size", "noise"]], y > 0.5
    model = NPTClassifier(architecture=architecture, device=device, scoring="roc_auc", **SMALL)
    here, cpu = on_both(model.fit(X[:200], y[:200]))
    assert here.score(X[200:], y[200:]) > 0.75
    assert np.abs(here.predict_proba(X[200:]) - cpu.predict_proba(X[200:])).mean() < 1e-3


def log_link_time_order_and_lamb(device: str) -> None:
    X, y = table()
    X, y = X[["size"]].assign(day=np.arange(len(X))), np.exp(y / 4 + np.arange(len(X)) / 300)
    model = NPTRegressor(device=device, loss="gamma", validation_split="last", optimizer="lamb", **SMALL)
    here, cpu = on_both(model.fit(X, y))
    assert here.score(X, y) > 0.3
    assert_allclose(here.predict(X), cpu.predict(X), rtol=5e-3)


def imputation(device: str, architecture: Any) -> None:
    X = table()[0][["size", "noise"]]
    X = X.mask(X > 1)
    here, cpu = on_both(
        NPTImputer(architecture=architecture, device=device, **SMALL).set_params(max_steps=10).fit(X)
    )
    close(here.transform(X), cpu.transform(X))


def automatic_precision_and_groups(device: str, architecture: Any) -> None:
    """The defaults: on a recent GPU, bfloat16. Single answers may then differ, so the mean is compared."""

    def check_near(model: Any, *calls: Callable[[Any], Any]) -> None:
        automatic = [np.asarray(call(model)) for call in calls]
        cpu = on_both(model)[1]
        for answers, call in zip(automatic, calls, strict=True):
            assert np.abs(answers - np.asarray(call(cpu))).mean() < 0.1 * answers.std()

    X, y = table(300)
    params: dict[str, Any] = SMALL | {"architecture": architecture, "device": device}
    numbers, groups = X[["size", "noise"]], np.arange(len(X)) // 5
    regressor = NPTRegressor(**params).fit(X, y, groups=groups)
    assert regressor.score(X, y) > 0.6
    check_near(
        regressor,
        lambda model: model.predict(X),
        lambda model: model.predict(X, quantiles=[0.1, 0.9]),
        lambda model: model.explain(X[:20])[0],
        lambda model: model.embed(X),
        lambda model: model.with_context(X[:99], -y[:99], append=True).predict(X),
    )
    classifier = NPTClassifier(**params).fit(numbers, y > 0.5, groups=groups)
    assert classifier.score(numbers, y > 0.5) > 0.75
    check_near(classifier, lambda model: model.predict_proba(numbers))
    gappy = numbers.mask(numbers > 1)
    check_near(NPTImputer(**params).set_params(max_steps=10).fit(gappy), lambda model: model.transform(gappy))


def callers_autocast_and_default_device(device: str) -> None:
    X, y = table(300)
    with torch.autocast(torch.device(device).type), torch.device(device):
        here, cpu = on_both(NPTRegressor(device=device, **SMALL).fit(X, y))
        answers = here.predict(X)
    assert here.score(X, y) > 0.7
    close(answers, cpu.predict(X))


def child_rows_and_monotone_columns(device: str) -> None:
    X, y = table(300)
    rng = np.random.default_rng(1)
    orders = [
        [{"amount": x, "kind": "ab"[x > 0]} for x in rng.normal(size=n % 7).tolist()] for n in range(300)
    ]
    X, y = X[["size"]].assign(orders=orders), y + [sum(each["amount"] for each in own) for own in orders]
    with patch("npt_sklearn._plan.ATTENDING_EFFORT", 0):
        model = NPTRegressor(device=device, monotonic_cst={"size": 1}, effort=0.1, **SMALL).fit(X, y)
    here, cpu = on_both(model)
    assert (
        here.score(X, y) > 0.7
        and (here.predict(X.assign(size=X["size"] + 0.5)) > here.predict(X) - 1e-3).all()
    )
    close(here.predict(X), cpu.predict(X))
    close(here.explain(X[:20])[0], cpu.explain(X[:20])[0])


def forecasts_of_series(device: str) -> None:
    rng = np.random.default_rng(0)
    shop, month = np.divmod(np.arange(8 * 60), 60)
    X = pd.DataFrame(
        {"shop": [f"s{i}" for i in shop], "month": pd.date_range("2020", periods=60, freq="MS")[month]}
    )
    y = 3.0**shop * (2 + np.sin(month * np.pi / 6) + 0.1 * rng.normal(size=len(X)))
    past, next_months, later = month < 54, (month >= 54) & (month < 57), month >= 57
    here, cpu = on_both(NPTRegressor(device=device, time_feature="month", **SMALL).fit(X[past], y[past]))
    assert here.series_features_ == ["shop"] and np.abs(here.predict(X[~past]) / y[~past] - 1).mean() < 0.15
    quantiles = [each.predict(X[~past], quantiles=[0.1, 0.9]) for each in (here, cpu)]
    assert_allclose(quantiles[0], quantiles[1], rtol=5e-3)
    here, cpu = (each.with_context(X[next_months], y[next_months], append=True) for each in (here, cpu))
    assert_allclose(here.predict(X[later]), cpu.predict(X[later]), rtol=5e-3)


def known_and_new_entities(device: str) -> None:
    rng, patient = np.random.default_rng(0), np.arange(600) // 6
    X = pd.DataFrame({"patient": [f"p{i}" for i in patient], "dose": rng.normal(size=600)})
    y = 2 * rng.normal(size=100)[patient] + X["dose"] + 0.2 * rng.normal(size=600)
    known = patient < 80
    here, cpu = on_both(NPTRegressor(device=device, **SMALL).fit(X[known], y[known]))
    widths = np.diff(here.predict(X, quantiles=[0.1, 0.9]))
    assert here.entity_features_ == ["patient"] and widths[~known].mean() > 1.5 * widths[known].mean()
    close(here.predict(X), cpu.predict(X))
    close(widths, np.diff(cpu.predict(X, quantiles=[0.1, 0.9])))


def censored_times(device: str) -> None:
    X, y = table()
    X, times = X[["size", "noise"]], np.exp(-y) * np.random.default_rng(1).exponential(size=len(y))
    observed = np.c_[times < 2, times.clip(max=2)]
    here, cpu = on_both(NPTSurvival(device=device, **SMALL).fit(X, observed))
    assert here.score(X, observed) > 0.7
    close(*(each.predict_survival_function(X, [0.1, 1]) for each in (here, cpu)))


def offsets(device: str) -> None:
    rng, X = np.random.default_rng(1), table()[0][["size"]]
    X = X.assign(offset=rng.normal(size=len(X)))
    expected = np.exp(1 + X["size"] / 2 + X["offset"])
    model = NPTRegressor(device=device, loss="poisson", offset_feature="offset", **SMALL)
    here, cpu = on_both(model.fit(X, rng.poisson(expected)))
    assert np.abs(np.log(here.predict(X) / expected)).mean() < 0.2
    assert_allclose(here.predict(X.assign(offset=X["offset"] + np.log(2))), 2 * cpu.predict(X), rtol=5e-3)


def several_labels_and_a_callable_loss(device: str) -> None:
    X = table()[0][["size", "noise"]]
    labels = X > 0
    model = NPTClassifier(device=device, **SMALL).fit(X, labels.astype(float).mask(X.abs() < 0.1).to_numpy())
    here, cpu = on_both(model)
    assert ((here.predict_proba(X) > 0.5) == labels).mean(axis=None) > 0.85
    assert np.abs(here.predict_proba(X) - cpu.predict_proba(X)).mean() < 1e-3

    def mostly_above(prediction: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.maximum(0.9 * (y - prediction), 0.1 * (prediction - y))

    y = X["size"] + X["noise"]
    answers = NPTRegressor(device=device, loss=mostly_above, **SMALL).fit(X[["size"]], y).predict(X[["size"]])
    assert (answers > y).mean() > 0.75


CHECKS: dict[str, Callable[[str], None]] = {
    **{
        check.__name__: check
        for check in (
            read_out_regions_and_tf32,
            log_link_time_order_and_lamb,
            callers_autocast_and_default_device,
            child_rows_and_monotone_columns,
            forecasts_of_series,
            known_and_new_entities,
            censored_times,
            offsets,
            several_labels_and_a_callable_loss,
        )
    },
    **{
        f"{check.__name__}, {architecture}": partial(check, architecture=architecture)
        for check in (
            ids_text_and_explanations,
            classes_and_the_test_batch,
            imputation,
            automatic_precision_and_groups,
        )
        for architecture in ("compact", "paper")
    },
}
