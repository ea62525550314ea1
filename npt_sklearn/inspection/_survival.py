"""A plot of survival curves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._estimators.base import check_fitted
from .._estimators.survival import NPTSurvival
from ._displays import axes_or_new, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NAMED = 10


@dataclass(kw_only=True, eq=False, repr=False)
class SurvivalDisplay:
    """For each row, the chance that its event has not yet happened, against the time.

    Parameters
    ----------
    times : ndarray of shape (times,)
        Rising.
    curves : ndarray of shape (rows, times)
        The result of `predict_survival_function`.
    names : list, optional
        One for each curve. Up to ten are shown in a legend.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    lines_ : list of matplotlib lines
        One for each row.
    """

    times: np.ndarray
    curves: np.ndarray
    names: Any = None

    @classmethod
    def from_estimator(
        cls, estimator: NPTSurvival, X: Any, times: Any = None, *, names: Any = None, ax: "Axes | None" = None
    ) -> Self:
        """Plot a curve for each row of `X`. By default, the times are 0 and those of the training events."""
        check_fitted(estimator, NPTSurvival)
        times = np.unique(np.append(0, estimator._survival.times) if times is None else times)
        curves = estimator.predict_survival_function(X, times)
        if names is None:
            index = X.index if isinstance(X, pd.DataFrame) else range(len(curves))
            names = [f"Row {name}" for name in index]
        return cls(times=times, curves=curves, names=names).plot(ax=ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        self.ax_ = axes_or_new(ax, figsize=(7, 3.5))
        self.figure_ = self.ax_.figure
        self.lines_ = self.ax_.plot(self.times, self.curves.T, drawstyle="steps-post")
        self.ax_.set(xlabel="Time", ylabel="Chance of no event yet", ylim=(0, 1.02))
        if self.names is not None and len(self.lines_) <= MAX_NAMED:
            for text in self.ax_.legend(self.lines_, list(map(shortened, self.names))).get_texts():
                text.set_parse_math(False)
        return self
