"""Small tables and small estimators for the tests."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from npt_sklearn import NPTClassifier, NPTRegressor
from npt_sklearn._networks.rows import Rows, Schema
from npt_sklearn._settings import build_network, resolve
from npt_sklearn._targets.classes import Classes
from npt_sklearn._targets.numbers import Numbers
from npt_sklearn._training.batches import TrainingTable
from npt_sklearn.nn._layers import drawing_from

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
FIXED = {"device": "cpu", "precision": "float32", "random_state": 0}


def tiny(cls, architecture="compact", **params):
    """An estimator that fits in a fraction of a second, and learns an easy table in 60 steps."""
    sizes = {"n_estimators": 2, "embedding_dim": 4, "n_layers": 2, "max_steps": 12, "learning_rate": 0.02}
    return cls(architecture=architecture, **sizes | FIXED | params)


def table(n_rows=120, seed=0):
    """A frame of mixed columns, and a number that follows two of them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "noise": rng.normal(size=n_rows),
            "colour": rng.choice(["red", "green", "blue"], n_rows),
            "flag": rng.random(n_rows) < 0.5,
        }
    )
    y = 2 * X["size"] + 2 * (X["colour"] == "red") + 0.1 * rng.normal(size=n_rows)
    X.loc[::9, "noise"] = np.nan
    return X, y.to_numpy()


def linear(n_rows, noise, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    return X, (2 * X["a"] + X["b"] - X["c"]).to_numpy() + noise * rng.normal(size=n_rows)


def shops(n_rows, n_shops, seed=0, first=0):
    """Each shop has an effect of its own, of deviation 2, which is the same in every table."""
    X, y = linear(n_rows, 0.3, seed)
    shop = first + np.random.default_rng(seed + 100).integers(n_shops, size=n_rows)
    return X[["a", "b", "c"]].assign(shop=[f"S{i}" for i in shop]), y + 2 * np.random.default_rng(9).normal(
        size=9999
    )[shop]


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def coverage(model, X, y):
    """Of the 90% interval."""
    low, high = model.predict(X, quantiles=[0.05, 0.95]).T
    return np.mean((low <= y) & (y <= high))


def target_for(cls, y):
    return np.where(y > np.median(y), "high", "low") if cls is NPTClassifier else y


def answers(model, X):
    """The finest output that an estimator has."""
    return model.predict(X) if isinstance(model, NPTRegressor) else model.predict_proba(X)


def target_of(n_outputs, classify):
    return Classes(np.arange(n_outputs)) if classify else Numbers.fit(np.eye(2, n_outputs))


def random_rows(n_rows, schema, seed=0):
    generator = torch.Generator().manual_seed(seed)
    numbers = torch.randn(n_rows, schema.n_numbers, 3, generator=generator, dtype=torch.float64) / 3
    levels = torch.stack(
        [torch.randint(1, n + 1, (n_rows,), generator=generator) for n in schema.level_counts], 1
    )
    labels = torch.randn(n_rows, schema.n_outputs, generator=generator, dtype=torch.float64)
    return Rows(numbers, levels, schema.target.random_labels(labels))


def random_network(architecture, classify=False, n_rows=24, **params):
    """Settings, a float64 network in which no weight is still zero, and a table for it."""
    schema = Schema(3, (2, 4), target_of(3 if classify else 2, classify))
    given = tiny(NPTRegressor, architecture, **{"n_layers": 4} | params).get_params()
    settings = resolve(given, schema, n_rows, device="cpu", precision="float64", seed=0)
    generator = torch.Generator().manual_seed(0)
    with drawing_from(generator):
        network = build_network(settings, schema).double().eval()
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn(weight.shape, generator=generator)
    held_out = torch.zeros(settings.n_estimators, n_rows, dtype=torch.bool)
    rows = random_rows(n_rows, schema)
    weights, positions = torch.ones(n_rows).double(), torch.arange(n_rows)
    return settings, network, TrainingTable(rows, weights, positions, held_out, torch.ones(n_rows))
