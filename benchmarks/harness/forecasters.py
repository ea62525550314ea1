"""The peers on panels. They take the same table as our model, and are also given its series and season."""

from typing import Any

import numpy as np
import pandas as pd

from .panels import by_series, season_of, series_of


class LastSeason:
    """The latest value of the same season, or the latest of all where a series is younger than that."""

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "LastSeason":
        self.past = by_series(X, y).ffill()
        self.season = season_of(self.past.index)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        periods = len(self.past) - self.season + np.arange(X["date"].nunique()) % self.season
        return _at_rows(self.past.reset_index(drop=True).reindex(periods).fillna(self.past.iloc[-1]), X)


class AutoETS:
    """statsforecast's, for each series alone. It takes no season of over 24 periods, so those get MSTL."""

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "AutoETS":
        from statsforecast import models

        past, self.models = by_series(X, y).ffill(), {}
        season = season_of(past.index)
        for series, values in past.items():
            model = models.AutoETS(season if season <= 24 else 1)
            if season > 24 and values.count() > 2 * season:
                model = models.MSTL([24, 168] if season == 168 else season)
            self.models[series] = model.fit(values.dropna().to_numpy())
        return self

    def predict(self, X: pd.DataFrame, quantiles: list[float] | None = None) -> np.ndarray:
        """`quantiles` are the two ends of a central interval."""
        level = round(100 * (quantiles[1] - quantiles[0])) if quantiles else 90
        found = {
            series: model.predict(X["date"].nunique(), level=[level]) for series, model in self.models.items()
        }
        mean, low, high = (
            _at_rows(pd.DataFrame({series: each[name] for series, each in found.items()}), X)
            for name in ("mean", f"lo-{level}", f"hi-{level}")
        )
        return np.c_[low, high] if quantiles else mean


class LightGBMWithLags:
    """mlforecast's recursion over standardised series, with the numbers that are known in advance."""

    def __init__(self, **params: Any) -> None:
        self.params = params

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "LightGBMWithLags":
        from lightgbm import LGBMRegressor
        from mlforecast import MLForecast, lag_transforms, target_transforms

        self.past = by_series(X, y).ffill()
        self.season = season = season_of(self.past.index)
        differences = [target_transforms.Differences([1])] if season == 1 else []
        self.model = MLForecast(
            {"trees": LGBMRegressor(**self.params)},
            freq=1,
            lags=sorted({1, 2, 3, 4, season, 2 * season} | ({24, 48} if season == 168 else set())),
            lag_transforms={1: [lag_transforms.RollingMean(max(season, 4), 1)]},
            target_transforms=[*differences, target_transforms.LocalStandardScaler()],
        )
        rows = self._rows(X, first=0).assign(y=self.past.to_numpy().T.ravel()).dropna(subset="y")
        self.model.fit(rows, static_features=[], dropna=False)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        found = self.model.predict(X["date"].nunique(), X_df=self._rows(X, first=len(self.past)))
        return _at_rows(found.pivot(index="ds", columns="unique_id", values="trees"), X)

    def _rows(self, X: pd.DataFrame, first: int) -> pd.DataFrame:
        """A row for every series in every period of `X`, whose periods are numbered from `first`."""
        periods = first + pd.factorize(X["date"], sort=True)[0]
        known = X.loc[:, "date":].select_dtypes(["number", "bool"]).astype(float).add_prefix("known ")
        grid = pd.MultiIndex.from_product([self.past.columns, np.unique(periods)], names=["unique_id", "ds"])
        rows = known.set_index([series_of(X), periods]).reindex(grid).reset_index()
        return rows.assign(phase=rows["ds"] % self.season)


def _at_rows(future: pd.DataFrame, X: pd.DataFrame) -> np.ndarray:
    """From a row for each period ahead and a column for each series, to a value for each row of `X`."""
    series, names = pd.factorize(series_of(X))
    return future.reindex(columns=names).to_numpy()[pd.factorize(X["date"], sort=True)[0], series]
