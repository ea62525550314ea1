"""Small invented panels."""

import numpy as np
import pandas as pd
from support import tiny

from npt_sklearn import NPTRegressor


def panel(n_series, n_periods, freq="7D"):
    """The table, and each row's series and period as numbers."""
    series, t = np.repeat(np.arange(n_series), n_periods), np.tile(np.arange(n_periods), n_series)
    dates = pd.date_range("2021-01-04", periods=n_periods, freq=freq)
    return pd.DataFrame({"shop": [f"s{i}" for i in series], "date": dates[t]}), series, t


def noise(X, seed=0):
    return np.random.default_rng(seed).normal(size=len(X))


def forecaster(cls=NPTRegressor, architecture="compact", **params):
    return tiny(cls, architecture, **{"time_feature": "date", "max_steps": 40} | params)
