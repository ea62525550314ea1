"""The forecasting guide of version 0.3.0 still runs, and still forecasts."""

import numpy as np
import pandas as pd

from npt_sklearn import NPTRegressor


def test_it_runs():
    rng = np.random.default_rng(0)
    shops, weeks = [f"shop {i}" for i in range(20)], pd.date_range("2024-01-01", periods=80, freq="7D")
    X = pd.MultiIndex.from_product([shops, weeks], names=["shop", "week"]).to_frame(index=False)
    X["promotion"] = rng.random(len(X)) < 0.2
    size_of_shop, growth = np.repeat(rng.uniform(50, 150, 20), 80), np.tile(np.arange(80) / 2, 20)
    y = size_of_shop + growth + 25 * X["promotion"] + rng.normal(0, 5, len(X))  # invented sales
    past = X["week"] < weeks[-8]
    model = NPTRegressor(validation_split="last", time_feature="week", random_state=0).fit(X[past], y[past])
    forecast = model.predict(X[~past])
    low, high = model.predict(X[~past], quantiles=[0.05, 0.95]).T
    assert np.abs(forecast - y[~past]).mean() < 6 and y[~past].between(low, high).mean() > 0.7
