"""Plots of a fit's history, of one row's neighbours, and of an explanation."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._encoding.frames import as_frame
from .._estimators.base import BaseNPT, check_fitted
from .._estimators.classifier import NPTClassifier
from .._estimators.regressor import NPTRegressor
from .._estimators.survival import NPTSurvival

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class TrainingHistoryDisplay:
    """The training and validation loss against the steps.

    Parameters
    ----------
    history : list of dict
        An estimator's `history_`.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    lines_ : list of matplotlib lines
        One for each loss.
    """

    history: list[dict[str, Any]]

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


@dataclass(kw_only=True, eq=False, repr=False)
class NeighborsDisplay:
    """The training rows that one prediction attends to most, with their labels.

    Parameters
    ----------
    weights, indices : ndarray of shape (n_neighbors,)
        One row of each of the results of `neighbors`.
    labels : array-like of length n_neighbors
        The labels of those training rows.
    prediction : optional
        Shown in the title.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    bars_ : matplotlib BarContainer
        The bars, to style further.
    """

    weights: np.ndarray
    indices: np.ndarray
    labels: Any
    prediction: Any = None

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
        table, width = estimator._model.table, estimator._model.encoder.target.n_outputs
        with estimator._predicting():
            rows = table.rows[np.searchsorted(table.positions.numpy(), indices)]
            labels = estimator._decode(
                estimator._model.encoder.put_back(rows.labels[:, :width], rows).numpy()
            )
        display = cls(weights=weights, indices=indices, labels=labels, prediction=estimator.predict(X)[0])
        return display.plot(ax=ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        self.bars_ = self.ax_.barh([f"Row {index}" for index in self.indices], self.weights)
        # Labels are the user's text, so a dollar sign in one must not start a formula.
        texts = [_as_label(label) for label in self.labels]
        self.ax_.bar_label(self.bars_, texts, padding=4, parse_math=False)
        self.ax_.set(xlabel="Share of attention", ylabel="Training row, with its label")
        self.ax_.set_ylim(len(self.indices) - 0.4, -0.6)
        self.ax_.margins(x=0.3)
        if self.prediction is not None:
            self.ax_.set_title(f"Prediction: {_as_label(self.prediction)}", parse_math=False)
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class ExplanationDisplay:
    """One row's contributions, with its values, or their mean size over many rows.

    Parameters
    ----------
    contributions : ndarray of shape (rows, columns)
        The first result of `explain`, for one class or target.
    base : ndarray of shape (rows,)
        Its second result, for the same.
    feature_names : list
        A name for each column.
    values : list, optional
        The cells of the one row.
    answer_name : str, default="the prediction"
        What the axis calls the answer.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    bars_ : matplotlib BarContainer
        The bars, to style further.
    """

    contributions: np.ndarray
    base: np.ndarray
    feature_names: Any
    values: Any = None
    answer_name: str = "the prediction"

    @classmethod
    def from_estimator(
        cls,
        estimator: NPTClassifier | NPTRegressor,
        X: Any,
        background: Any = None,
        *,
        target: Any = None,
        max_display: int = 15,
        ax: "Axes | None" = None,
    ) -> Self:
        """Explain the rows of `X` against the `background`, as `explain` does, and plot that.

        `target` is a class, or the position of one of several targets. By default it is the first target, the
        second of two classes, or the class that is likeliest over the rows.
        """
        check_fitted(estimator, NPTClassifier, NPTRegressor, NPTSurvival)
        frame = estimator._frame(X)
        contributions, base = (np.atleast_3d(part) for part in estimator.explain(frame, background))
        base = base.reshape(len(frame), -1)
        if isinstance(estimator, NPTClassifier):
            options, likeliest = list(estimator.classes_), (base + contributions.sum(1)).mean(0).argmax()
            default, name = 1 if len(options) == 2 else likeliest, "the probability of {}"
        else:
            options = list(range(base.shape[1]))
            default, name = 0, "target {}" if len(options) > 1 else "the prediction"
        if target is not None and target not in options:
            raise ValueError(f"target must be one of {', '.join(map(str, options))}, got {target!r}.")
        output = default if target is None else options.index(target)
        display = cls(
            contributions=contributions[..., output],
            base=base[:, output],
            feature_names=list(estimator.column_kinds_),
            values=[column.iloc[0] for _, column in frame.items()] if len(frame) == 1 else None,
            answer_name=name.format(shortened(options[output])),
        )
        return display.plot(ax=ax, max_display=max_display)

    def plot(self, ax: "Axes | None" = None, *, max_display: int = 15) -> Self:
        """Beyond `max_display` bars, the least columns share one."""
        if not isinstance(max_display, Integral) or max_display < 1:
            raise ValueError(f"max_display must be a whole number from 1, got {max_display!r}.")
        one_row = len(self.contributions) == 1
        lengths = self.contributions[0] if one_row else np.abs(self.contributions).mean(0)
        names = [shortened(name) for name in self.feature_names]
        if one_row and self.values is not None:
            values = [shortened(value, 20) for value in self.values]
            names = [f"{name} = {value}" for name, value in zip(names, values, strict=True)]
        order = np.argsort(-np.abs(lengths), kind="stable")
        shown, rest = np.split(order, [max_display - 1 if len(order) > max_display else len(order)])
        names = [names[j] for j in shown] + [f"{len(rest)} other columns"] * bool(len(rest))
        lengths = np.append(lengths[shown], [lengths[rest].sum()] * bool(len(rest)))

        self.ax_ = axes_or_new(ax, figsize=(8, 1.2 + 0.28 * len(names)))
        self.figure_ = self.ax_.figure
        colours = ["C3" if one_row and length > 0 else "C0" for length in lengths]
        colours[len(shown) :] = ["0.7"] * bool(len(rest))
        self.bars_ = self.ax_.barh(range(len(names)), lengths, color=colours)
        self.ax_.set_yticks(range(len(names)), names, parse_math=False)
        self.ax_.bar_label(self.bars_, fmt="%+.3g" if one_row else "%.3g", padding=3)
        self.ax_.use_sticky_edges = not one_row
        self.ax_.margins(x=0.25)
        self.ax_.set_ylim(len(names) - 0.4, -0.6)
        self.ax_.axvline(0, color="black", linewidth=0.8)
        kind = "Contribution" if one_row else "Mean size of the contribution"
        self.ax_.set_xlabel(f"{kind} to {self.answer_name}", parse_math=False)
        answer = self.base[0] + self.contributions[0].sum()
        title = f"From a base of {self.base[0]:.4g} to {answer:.4g}"
        self.ax_.set_title(title if one_row else f"{len(self.base):,} rows")
        return self


def axes_or_new(ax: "Axes | None", **figure: Any) -> "Axes":
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Run: pip install matplotlib") from error
    return plt.subplots(layout="constrained", **figure)[1]


def _as_label(label: Any) -> str:
    if isinstance(label, np.ndarray):
        return ", ".join(map(_as_label, label))
    return f"{label:.5g}" if isinstance(label, float) else str(label)


def shortened(value: Any, length: int = 28) -> str:
    """On one line, and cut in the middle, since long names often differ only at their end."""
    text = " ".join(_as_label(value).split())
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"
