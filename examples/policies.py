"""Invented insurance policies of fleets of vehicles, for the guide to pricing.

python examples/policies.py    # writes policies.csv
"""

import numpy as np
import pandas as pd

CLAIMS_PER_YEAR = {"car": 0.10, "van": 0.16, "lorry": 0.25}
COST_PER_CLAIM = {"car": 2_000, "van": 3_000, "lorry": 6_000}


def policies(n_rows: int = 3_000) -> pd.DataFrame:
    """Young drivers have far more claims than the middle-aged, and old ones somewhat more."""
    rng = np.random.default_rng(0)
    vehicle, age = pd.Series(rng.choice(list(CLAIMS_PER_YEAR), n_rows)), rng.integers(20, 70, n_rows)
    region = rng.choice(["city", "country"], n_rows)
    years = np.exp(rng.uniform(np.log(0.25), np.log(60), n_rows)).round(2)
    of_age = 1 + 2 * np.exp((20 - age) / 6) + 0.6 * np.exp((age - 70) / 6)
    claims = rng.poisson(years * vehicle.map(CLAIMS_PER_YEAR) * of_age * np.where(region == "city", 1.3, 1))
    cost = rng.gamma(2 * claims, vehicle.map(COST_PER_CLAIM) / 2).round()
    columns = {"vehicle": vehicle, "driver_age": age, "region": region, "vehicle_years": years}
    return pd.DataFrame(columns | {"claims": claims, "cost": cost})


if __name__ == "__main__":
    policies().to_csv("policies.csv", index=False)
