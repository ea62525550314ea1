"""Experiments and plots on a fitted estimator. The plots need matplotlib, from the `plot` extra."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from sklearn.metrics import root_mean_squared_error
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.validation import check_is_fitted

from ._encoding import as_frame
from ._estimators.base import BaseNPT
from ._estimators.classifier import NPTClassifier
from ._estimators.regressor import NPTRegressor
from ._networks.rows import Rows
from ._prediction.table import StoredTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["NeighborsDisplay", "TrainingHistoryDisplay", "row_corruption"]


def row_corruption(
    estimator: NPTClassifier | NPTRegressor, X: Any, y: Any, *, n_repeats: int = 3, random_state: Any = None
) -> Bunch:
    """How much a fitted model relies on other rows: the test of Kossen et al. (2021, section 4.3).

    Each column of the context, the labels included, is shuffled on its own. That keeps every column's
    distribution, and destroys what a row has to tell. The rows of `X` stay whole, and do not see each other.

    Parameters
    ----------
    estimator : NPTClassifier or NPTRegressor
    X, y : rows that the model was not fitted on
    n_repeats : int, default=3
    random_state : int, RandomState or None, default=None

    Returns
    -------
    Bunch
        `clean_error` (log loss or RMSE), `corrupted_errors` with one for each repeat, and `increase`: their
        mean over the clean error, less 1. It is near 0 for a model that ignores other rows.
    """
    _check_fitted(estimator, NPTClassifier, NPTRegressor)
    if not isinstance(n_repeats, Integral) or n_repeats < 1:
        raise ValueError(f"n_repeats must be a whole number from 1, got {n_repeats!r}.")
    model, rng = estimator._model, check_random_state(random_state)
    truth = model.encoder.encode(estimator._frame(X), y).labels.numpy()

    def error(context: StoredTable) -> float:
        probe = estimator._with_model(model.with_table(context)).set_params(transductive=False)
        if isinstance(probe, NPTRegressor):
            return float(root_mean_squared_error(y, probe.predict(X)))
        return float(-np.log((probe.predict_proba(X) * truth).sum(1).clip(1e-7)).mean())

    clean = error(model.table)
    corrupted = np.array([error(_shuffle_columns(model.table, rng)) for _ in range(n_repeats)])
    increase = 0.0 if corrupted.mean() == clean else float(corrupted.mean() / clean - 1)
    return Bunch(clean_error=clean, corrupted_errors=corrupted, increase=increase)


class TrainingHistoryDisplay:
    """The training and validation loss against the steps.

    Parameters
    ----------
    history : list of dict
        An estimator's `history_`.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_ : list of matplotlib lines
    """

    def __init__(self, history: list[dict[str, Any]]) -> None:
        self.history = history

    @classmethod
    def from_estimator(cls, estimator: BaseNPT, *, ax: "Axes | None" = None) -> Self:
        """Plot a fitted estimator's history."""
        _check_fitted(estimator, BaseNPT)
        return cls(estimator.history_).plot(ax=ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        self.ax_, self.lines_ = _axes(ax), []
        self.figure_ = self.ax_.figure
        for key, label in ("train_loss", "Training (masked)"), ("valid_loss", "Validation"):
            if points := [(epoch["step"], epoch[key]) for epoch in self.history if key in epoch]:
                self.lines_ += self.ax_.plot(*zip(*points, strict=True), marker="o", label=label)
        self.ax_.set(xlabel="Step", ylabel="Loss, mean over members")
        self.ax_.set_ylim(bottom=0)
        self.ax_.legend()
        return self


class NeighborsDisplay:
    """The training rows that one prediction attends to most, with their labels.

    Parameters
    ----------
    weights, indices : ndarray of shape (n_neighbors,)
        One row of each of the results of `neighbors`.
    labels : array-like of length n_neighbors
    prediction : optional

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    bars_ : matplotlib BarContainer
    """

    def __init__(
        self, *, weights: np.ndarray, indices: np.ndarray, labels: Any, prediction: Any = None
    ) -> None:
        self.weights, self.indices, self.labels, self.prediction = weights, indices, labels, prediction

    @classmethod
    def from_estimator(
        cls,
        estimator: NPTClassifier | NPTRegressor,
        X: Any,
        *,
        n_neighbors: int = 10,
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot the neighbours of `X`, a table of one row."""
        _check_fitted(estimator, NPTClassifier, NPTRegressor)
        if (n_rows := len(as_frame(X))) != 1:
            raise ValueError(f"X must hold one row, such as X.iloc[[0]] or X[:1], but it has {n_rows}.")
        (weights,), (indices,) = estimator.neighbors(X, n_neighbors)
        table = estimator._model.table
        rows = table.rows[np.searchsorted(table.positions.numpy(), indices)]
        labels = estimator._decode(estimator._model.with_trend(rows.labels, rows).numpy())
        display = cls(weights=weights, indices=indices, labels=labels, prediction=estimator.predict(X)[0])
        return display.plot(ax=ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        self.ax_ = _axes(ax)
        self.figure_ = self.ax_.figure
        self.bars_ = self.ax_.barh([f"Row {index}" for index in self.indices], self.weights)
        # Labels are the user's text, so a dollar sign in one must not start a formula.
        self.ax_.bar_label(self.bars_, [_text(label) for label in self.labels], padding=4, parse_math=False)
        self.ax_.set(xlabel="Share of attention", ylabel="Training row, with its label")
        self.ax_.set_ylim(len(self.indices) - 0.4, -0.6)
        self.ax_.margins(x=0.3)
        if self.prediction is not None:
            self.ax_.set_title(f"Prediction: {_text(self.prediction)}", parse_math=False)
        return self


def _check_fitted(estimator: Any, *kinds: type) -> None:
    if not isinstance(estimator, kinds):
        raise TypeError(
            f"Expected an NPT classifier or regressor, got {type(estimator).__name__}. From a Pipeline, "
            "pass the last step, and X as the earlier steps transform it."
        )
    check_is_fitted(estimator)


def _shuffle_columns(table: StoredTable, rng: np.random.RandomState) -> StoredTable:
    """A row's weight may come from its class, so it moves with the label."""

    def shuffled(cells: torch.Tensor) -> torch.Tensor:
        orders = torch.from_numpy(rng.random_sample(cells.shape[:2]).argsort(0))
        return cells[orders, torch.arange(cells.shape[1])]

    rows, order = table.rows, torch.from_numpy(rng.permutation(len(table)))
    features = {name: shuffled(field) for name, field in rows.fields.items() if name != "labels"}
    rows = Rows(labels=rows.labels[order], **features)
    return replace(table, rows=rows, weights=table.weights[order])


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Run: pip install matplotlib") from error
    return plt.subplots(layout="constrained")[1]


def _text(label: Any) -> str:
    if isinstance(label, np.ndarray):
        return ", ".join(map(_text, label))
    return f"{label:.5g}" if isinstance(label, float) else str(label)
