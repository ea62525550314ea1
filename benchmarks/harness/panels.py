"""Forecasts of a panel. The columns before `date` name a series, and those after it are known in advance."""

import inspect
from typing import Any

import numpy as np
import pandas as pd

from .datasets import Dataset

LEVELS = [0.05, 0.95]
#: For hours, days, weeks, months, quarters and years: a period's days, and the periods in a season.
SEASONS = {1 / 24: 168, 1: 7, 7: 52, 30: 12, 91: 4, 365: 1}


def series_of(X: pd.DataFrame) -> pd.Series:
    """A number for each row's series, which is the same in any part of the table."""
    return pd.util.hash_pandas_object(X.loc[:, :"date"].assign(date=0), index=False).rename("series")


def by_series(X: pd.DataFrame, values: Any) -> pd.DataFrame:
    """A row for each period, a column for each series, and NaN where the table has no row."""
    return pd.Series(np.asarray(values), [X["date"], series_of(X)]).unstack()


def season_of(periods: pd.Index) -> int:
    days = periods.to_series().diff().median() / pd.Timedelta(days=1)
    return next((season for length, season in SEASONS.items() if abs(days / length - 1) < 0.1), 1)


class Panel(Dataset):
    task = "panel"

    @property
    def metric(self) -> str:
        return "rmsse"

    def ask(self, estimator: Any, X: pd.DataFrame, **options: Any) -> dict[str, Any]:
        """The forecast and, from a model that takes `quantiles`, the limits of its 90% interval."""
        answers = {"prediction": np.ravel(estimator.predict(X, **options))}
        if "quantiles" in inspect.signature(estimator.predict).parameters:
            answers["low"], answers["high"] = estimator.predict(X, quantiles=LEVELS).T
        return answers

    def score(self, fold: int, answers: dict[str, Any]) -> tuple[dict[str, float], pd.DataFrame]:
        """Each series counts equally, in units of the RMS of its one-step changes in training."""
        (past, y_past), (X, y) = ((self.X.iloc[rows], self.y.iloc[rows]) for rows in self.folds[fold])
        unit = by_series(past, y_past).diff().pow(2).mean() ** 0.5
        unit = unit[unit > 0]  # A series that is new or constant has no unit, and is not scored.
        truth = by_series(X, y).reindex(columns=unit.index)
        misses = {name: truth - by_series(X, values) for name, values in answers.items()}
        if any(miss.count().sum() < truth.count().sum() for miss in misses.values()):
            raise ValueError("The forecast has NaN.")
        scores = {"rmsse": (misses["prediction"].pow(2).mean() ** 0.5 / unit).mean()}
        if "low" in misses:
            low, high = misses["low"], misses["high"]
            pinball = sum(
                miss * (level - (miss < 0)) for level, miss in zip(LEVELS, (low, high), strict=True)
            )
            inside = ((low >= 0) & (high <= 0)).astype(float).where(low.notna())
            scores["pinball"], scores["coverage"] = (pinball / unit).mean().mean(), inside.mean().mean()
            scores["coverage_late"] = inside.tail(max(len(inside) // 3, 1)).mean().mean()
        return scores, pd.DataFrame({"truth": y.to_numpy()} | answers)
