"""Other losses, on generated tables."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness.models import get_model
from harness.study import Rows, study
from sklearn import metrics

#: For each loss, a function that draws targets around a signal, and the metric.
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


@study()
def losses(n_train: int = 4_000) -> Rows:
    """Each loss over that of HistGradientBoosting with the same one, or of LightGBM for Tweedie."""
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
