"""Duplicate lookup on Protein (Kossen et al., 2021, section 4.2): find a row's copy and read its label.

Every batch holds originals, whose labels are hidden, and their copies, whose labels show. So does every test
batch, with rows that are new. Two variants make it harder, alone and together:

random features   the last three features are noise, drawn apart for originals and copies
add one           the copies' labels are one standard deviation too high

Departures: cells of width 16, 4 blocks, AdamW, 3,000 steps of 128 + 128 rows and no feature masking.
Originals do not see each other. k-NN gets the same 128 copies as the NPT, and its best k on the test rows.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.metrics import root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import Callback

from npt_sklearn import NPTRegressor
from npt_sklearn._networks.rows import NetworkInput, Rows
from npt_sklearn._training.masking import MaskedBatch

from . import Options, Report, logged
from .data import splits

STEPS, PAIRS = 3_000, 128
JITTER = 1e-4  # `fit` would merge the rows that are equal in float32, and those are the point here
VARIANTS = {  # noisy features, what is added to a copy's label, and the paper's RMSE for the NPT and for k-NN
    "plain": (0, 0, 0.34, 0.00),
    "random features": (3, 0, 0.24, 5.42),
    "add one": (0, 1, 0.46, 5.18),
    "both": (3, 1, 0.75, 5.64),
}


class Pairs(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_copies: np.ndarray
    y_copies: np.ndarray

    @classmethod
    def of(
        cls, X: np.ndarray, y: np.ndarray, n_noisy: int, added: float, rng: np.random.Generator
    ) -> "Pairs":
        both = np.stack([X, X])
        both[..., X.shape[1] - n_noisy :] = rng.normal(1, 1, (2, len(X), n_noisy))
        return cls(both[0], y, both[1], y + added)

    def batches(self) -> list["Pairs"]:
        parts = np.array_split(np.arange(len(self.y)), math.ceil(len(self.y) / PAIRS))
        return [Pairs(*(field[part] for field in self)) for part in parts]


class DoubledBatches(Callback):
    """Replaces the net's randomly masked batches. The table holds the originals, then their copies."""

    def on_train_begin(self, net: Any, X: Any, **_: Any) -> None:
        net.batches_ = self.batches(X.rows)

    def batches(self, table: Rows) -> Iterator[MaskedBatch]:
        n_pairs, places = len(table) // 2, torch.arange(2 * PAIRS)
        scored, no_peers = (places < PAIRS).float()[None], places[:0]
        while True:
            index = torch.randint(n_pairs, (PAIRS,))
            originals, copies, truth = (
                table[index],
                table[index + n_pairs],
                table[torch.cat([index, index + n_pairs])],
            )
            inputs = NetworkInput(
                Rows.join([originals.without_labels(), copies]), (1 - scored).log(), places, no_peers
            )
            yield MaskedBatch(inputs, truth, torch.zeros_like(truth.observed), scored, scored)


def train(pairs: Pairs, steps: int) -> NPTRegressor:
    model = NPTRegressor(
        architecture="paper",
        max_steps=steps,
        p_feature=0,
        validation_fraction=0,
        transductive=False,
        device="cpu",
        random_state=0,
        skorch_callbacks=[DoubledBatches()],
    )
    X = np.concatenate([pairs.X, pairs.X_copies])
    X += np.random.default_rng(0).normal(0, JITTER, X.shape)
    return model.fit(X, np.concatenate([pairs.y, pairs.y_copies]))


def look_up(model: NPTRegressor, batch: Pairs) -> np.ndarray:
    return model.with_context(batch.X_copies, batch.y_copies).predict(batch.X)


def nearest(k: int, batch: Pairs) -> np.ndarray:
    return KNeighborsRegressor(k).fit(batch.X_copies, batch.y_copies).predict(batch.X)


def intervene(model: NPTRegressor, batch: Pairs, written: np.ndarray) -> np.ndarray:
    """(rows, labels): a row's prediction when each label in turn is written into its copy."""
    places = np.arange(len(batch.y))
    return np.array(
        [
            [
                look_up(model, batch._replace(y_copies=np.where(places == row, label, batch.y_copies)))[row]
                for label in written
            ]
            for row in places[:20]
        ]
    )


def run(options: Options) -> Report:
    (split,), rng = splits("protein", options), np.random.default_rng(0)
    scaler, mean, unit = StandardScaler().fit(split.X_train), split.y_train.mean(), split.y_train.std()
    parts = [
        (scaler.transform(X), (y.to_numpy() - mean) / unit)
        for X, y in ((split.X_train, split.y_train), (split.X_test, split.y_test))
    ]
    rows, trained = [], {}
    for name, (n_noisy, added, paper, paper_knn) in VARIANTS.items():
        training, test = (Pairs.of(X, y, n_noisy, added, rng) for X, y in parts)
        model, batches = train(training, options.steps(STEPS)), test.batches()
        ours = np.concatenate([look_up(model, batch) for batch in batches])
        knn = (np.concatenate([nearest(k, batch) for batch in batches]) for k in range(1, 11))
        rmse, *knn_rmse = (unit * root_mean_squared_error(test.y, predicted) for predicted in (ours, *knn))
        rows.append(
            logged(
                {"task": name, "rmse": rmse, "paper": paper, "k-NN": min(knn_rmse), "paper k-NN": paper_knn}
            )
        )
        trained[name] = model, batches[0]

    written = np.linspace(parts[0][1].min(), parts[0][1].max(), 2 if options.quick else 10)
    read = intervene(*trained["plain"], written)
    r = np.corrcoef(np.tile(written, len(read)), read.ravel())[0, 1]
    picture = plot(mean + unit * written, mean + unit * read)
    return Report({"rmse": rows[0]["rmse"], "intervention_r": r}, {"variants": rows}, picture)


def plot(written: np.ndarray, read: np.ndarray) -> Figure:
    figure = Figure((4.5, 4), layout="constrained")
    ax = figure.subplots()
    ax.plot(written, read.T, ".-", color="C0", alpha=0.3)
    ax.axline((0, 0), slope=1, color="black", linestyle=":")
    ax.set(
        xlabel="Label written into the copy",
        ylabel="Prediction for the original",
        title=f"{len(read)} test rows",
    )
    return figure
