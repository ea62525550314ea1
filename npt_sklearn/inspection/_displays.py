"""Plots of a fit's history, and of one row's neighbours."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._encoding import as_frame
from .._estimators.base import BaseNPT
from .._estimators.classifier import NPTClassifier
from .._estimators.regressor import NPTRegressor
from ._common import as_label, axes_or_new, check_fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        check_fitted(estimator, BaseNPT)
        return cls(estimator.history_).plot(ax=ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        self.ax_, self.lines_ = axes_or_new(ax), []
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
        check_fitted(estimator, NPTClassifier, NPTRegressor)
        if (n_rows := len(as_frame(X))) != 1:
            raise ValueError(f"X must hold one row, such as X.iloc[[0]] or X[:1], but it has {n_rows}.")
        (weights,), (indices,) = estimator.neighbors(X, n_neighbors)
        table = estimator._model.table
        rows = table.rows[np.searchsorted(table.positions.numpy(), indices)]
        labels = estimator._decode(estimator._model.with_trend(rows.labels, rows).numpy())
        display = cls(weights=weights, indices=indices, labels=labels, prediction=estimator.predict(X)[0])
        return display.plot(ax=ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        self.bars_ = self.ax_.barh([f"Row {index}" for index in self.indices], self.weights)
        # Labels are the user's text, so a dollar sign in one must not start a formula.
        self.ax_.bar_label(
            self.bars_, [as_label(label) for label in self.labels], padding=4, parse_math=False
        )
        self.ax_.set(xlabel="Share of attention", ylabel="Training row, with its label")
        self.ax_.set_ylim(len(self.indices) - 0.4, -0.6)
        self.ax_.margins(x=0.3)
        if self.prediction is not None:
            self.ax_.set_title(f"Prediction: {as_label(self.prediction)}", parse_math=False)
        return self
