"""Other losses and rare classes, on a nonlinear generated table. Needs the `peers` extra.

losses  each loss over that of HistGradientBoosting with the same one, or of LightGBM for Tweedie
rare    0.5% positives in 100,000 rows, beside CatBoost
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness.fitting import limited_threads
from harness.models import get_model
from harness.study import Rows, print_rows
from scipy.optimize import brentq
from scipy.special import expit
from sklearn import metrics

#: From a generator and the signal to targets; and the metric.
LOSSES: dict[str, tuple[Callable[[np.random.Generator, np.ndarray], np.ndarray], Any]] = {
    "absolute_error": (
        lambda rng, f: 2 * f + rng.standard_t(1.5, len(f)) / 2 + rng.exponential(size=len(f)),
        metrics.mean_absolute_error,
    ),
    "poisson": (lambda rng, f: rng.poisson(np.exp(f)), metrics.mean_poisson_deviance),
    "gamma": (lambda rng, f: rng.gamma(2, np.exp(f) / 2), metrics.mean_gamma_deviance),
    "tweedie": (
        lambda rng, f: rng.gamma(rng.poisson(0.3 * np.exp(f)), 3),
        partial(metrics.mean_tweedie_deviance, power=1.5),
    ),
}


def generate(n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Eight columns, and a signal in five of them."""
    X = rng.normal(size=(n_rows, 8))
    a, b, c, d, e = X.T[:5]
    return X, 0.7 * np.sin(2 * a) + 0.5 * b * c.clip(-1.5, 1.5) + 0.5 * np.abs(d) - 0.4 * (e > 0)


def losses(n_train: int = 4_000) -> Rows:
    for loss, (draw, metric) in LOSSES.items():
        peer = get_model("lightgbm", objective=loss) if loss == "tweedie" else get_model("hgb", loss=loss)
        row: dict[str, Any] = {"loss": loss}
        for seed in range(3):
            rng = np.random.default_rng(seed)
            X, signal = generate(n_train + 6_000, rng)
            y = draw(rng, signal)
            fits = [
                model.build(False).fit(X[:n_train], y[:n_train])
                for model in (get_model("npt", loss=loss), peer)
            ]
            ours, theirs = (metric(y[n_train:], model.predict(X[n_train:])) for model in fits)
            row[f"seed {seed}"] = ours / theirs
        yield row


def rare_class(n_rows: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """A table with 0.5% positives, its labels, and their true chances."""
    rng = np.random.default_rng(0)
    X, signal = generate(n_rows, rng)
    chances = expit(2.5 * signal + brentq(lambda shift: expit(2.5 * signal + shift).mean() - 0.005, -20, 0))
    return X, rng.random(n_rows) < chances, chances


def rare(n_train: int = 100_000) -> Rows:
    X, y, chances = rare_class(2 * n_train)
    for name in "npt", "catboost":
        predicted = get_model(name).build(True).fit(X[:n_train], y[:n_train]).predict_proba(X[n_train:])[:, 1]
        yield {
            "model": name,
            "average precision": metrics.average_precision_score(y[n_train:], predicted),
            "log loss": metrics.log_loss(y[n_train:], predicted),
            "mean probability ÷ the true one": predicted.mean() / chances[n_train:].mean(),
        }


if __name__ == "__main__":
    studies = {"losses": losses, "rare": rare}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    with limited_threads(1):
        print_rows(studies[parser.parse_args().study]())
