"""A plot of one series, its forecast and its interval."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._encoding.columns import RawColumn
from .._estimators.base import check_fitted
from .._estimators.regressor import NPTRegressor
from .._table.derived.history import History
from ._displays import axes_or_new, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, eq=False, repr=False)
class ForecastDisplay:
    """A series' past, its forecast, and an interval around that.

    Parameters
    ----------
    past_times, past : array-like
        The series' stored labels, and their times.
    times, forecast, low, high : array-like
        The forecast and the ends of its interval, and their times.
    truth : array-like, optional
        The labels that came true.
    coverage : float, default=0.9
        The share of labels that the interval is meant to hold, for the legend.
    name : str, optional
        Shown as the title.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    lines_ : list of matplotlib lines
        Those of the past, the forecast and any truth.
    interval_ : matplotlib PolyCollection
        The band, to style further.
    """

    past_times: Any
    past: Any
    times: Any
    forecast: Any
    low: Any
    high: Any
    truth: Any = None
    coverage: float = 0.9
    name: str = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: NPTRegressor,
        X: Any,
        y: Any = None,
        *,
        coverage: float = 0.9,
        target: int = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot the forecast for `X`, which holds rows of one series, and their labels `y` if they are known.

        `target` is the position of one of several targets.
        """
        check_fitted(estimator, NPTRegressor)
        encoder, frame = estimator._model.encoder, estimator._frame(X)
        if not (history := encoder.history):
            raise ValueError("This model found no series. Name the time in time_feature, and fit it again.")
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie strictly between 0 and 1, got {coverage!r}.")
        if target not in range(n_targets := encoder.target.n_outputs):
            raise ValueError(f"target must be from 0 to {n_targets - 1}, got {target!r}.")
        past_times, past = history.past_of(_only_series(estimator, history, frame))
        times = history.time.calendar_times(RawColumn.at(frame, history.time_position))
        order, quantiles = np.argsort(times), [(1 - coverage) / 2, (1 + coverage) / 2]

        def chosen(values: Any, *last_axis: int) -> np.ndarray:
            return np.reshape(np.asarray(values), (len(values), n_targets, *last_axis))[:, target]

        def shown(times: np.ndarray) -> Any:
            return pd.to_datetime(times, unit="s") if history.time.is_date else times

        low, high = chosen(estimator.predict(frame, quantiles=quantiles), 2)[order].T
        display = cls(
            past_times=shown(past_times),
            past=chosen(np.ldexp(past, estimator._numbers.exponents)),
            times=shown(times[order]),
            forecast=chosen(estimator.predict(frame))[order],
            low=low,
            high=high,
            truth=None if y is None else chosen(y)[order],
            coverage=coverage,
            name=", ".join(shortened(frame.iloc[0, j]) for j in history.keys),
        )
        return display.plot(ax=ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        self.ax_ = axes_or_new(ax, figsize=(8, 3.5))
        self.figure_ = self.ax_.figure
        self.lines_ = self.ax_.plot(self.past_times, self.past, color="0.3", label="Past")
        self.lines_ += self.ax_.plot(self.times, self.forecast, color="C0", label="Forecast")
        if self.truth is not None:
            self.lines_ += self.ax_.plot(self.times, self.truth, ".", color="C3", label="What came true")
        band = self.times, self.low, self.high
        label = f"{self.coverage:.0%} interval"
        self.interval_ = self.ax_.fill_between(*band, color="C0", alpha=0.2, label=label)
        self.ax_.set_title(self.name, parse_math=False)
        self.ax_.legend()
        return self


def _only_series(estimator: NPTRegressor, history: History, frame: pd.DataFrame) -> int:
    with estimator._predicting():
        series = history.series_of(estimator._model.encoder.encode(frame)).unique()
    if len(series) != 1:
        raise ValueError(
            f"X must hold rows of one series, and it has {len(series)}. Select one by its values in "
            f"{estimator.series_features_}."
        )
    return int(series[0])
