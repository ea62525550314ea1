"""Invented customers and their orders, for the guide to child rows.

python examples/orders.py    # writes customers.csv and orders.csv
"""

import numpy as np
import pandas as pd


def customers_and_orders(n_customers: int = 1_500) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those who have lately spent much on food tend to come back. Each who does has a later order."""
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2025") + pd.to_timedelta(rng.integers(365, size=n_customers), "D")
    owners = np.repeat(np.arange(n_customers), rng.poisson(6, n_customers))
    ages, amounts = rng.integers(1, 180, len(owners)), rng.lognormal(3, 0.6, len(owners)).round(2)
    kinds = rng.choice(["books", "food", "tools"], len(owners))
    recent_food = np.bincount(owners, amounts * (kinds == "food") * (ages <= 60), n_customers)
    came_back = recent_food / 8 - 1.5 + rng.logistic(size=n_customers) > 0

    regions = rng.choice(["north", "south"], n_customers)
    customers = pd.DataFrame({"day": days, "region": regions, "came_back": came_back})
    placed = days[owners] - pd.to_timedelta(ages, "D")
    earlier = pd.DataFrame({"customer": owners, "placed": placed, "kind": kinds, "amount": amounts})
    later = earlier.drop_duplicates("customer").loc[lambda orders: came_back[orders["customer"]]]
    later = later.assign(placed=days[later["customer"]] + pd.Timedelta(days=7))
    return customers.reset_index(names="customer"), pd.concat([earlier, later]).sort_values("placed")


if __name__ == "__main__":
    for name, table in zip(("customers", "orders"), customers_and_orders(), strict=True):
        table.to_csv(f"{name}.csv", index=False)
