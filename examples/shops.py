"""Invented weekly sales of shops of very different sizes. Run it to write shops.csv."""

import numpy as np
import pandas as pd


def weekly_sales(n_shops: int = 16, n_weeks: int = 140) -> pd.DataFrame:
    """Each shop's level wanders, summer is the high season, and a promotion adds a third."""
    rng, weeks = np.random.default_rng(0), pd.date_range("2023-01-02", periods=n_weeks, freq="7D")
    shops = [f"shop {i}" for i in range(n_shops)]
    table = pd.MultiIndex.from_product([shops, weeks], names=["shop", "week"]).to_frame(index=False)
    table["promotion"] = rng.random(len(table)) < 0.15
    levels = np.geomspace(20, 5000, n_shops)[:, None] * np.exp(
        rng.normal(0, 0.02, (n_shops, n_weeks)).cumsum(1)
    )
    season = 1 - 0.25 * np.cos(2 * np.pi * table["week"].dt.day_of_year / 365)
    sales = levels.ravel() * season * (1 + table["promotion"] / 3) * rng.lognormal(0, 0.04, len(table))
    return table.assign(sales=sales.round())


if __name__ == "__main__":
    weekly_sales().to_csv("shops.csv", index=False)
