"""Invented visits of patients to a clinic, for the guide to repeated visits.

python examples/visits.py    # writes visits.csv
"""

import numpy as np
import pandas as pd


def visits(n_patients: int = 600, n_visits: int = 4) -> pd.DataFrame:
    """Blood pressure rises with age and falls with the dose. Each patient also has a level of their own."""
    rng, patients = np.random.default_rng(0), np.repeat(np.arange(n_patients), n_visits)
    ages, levels = rng.integers(30, 85, n_patients)[patients], rng.normal(0, 10, n_patients)[patients]
    doses = rng.choice([0, 5, 10, 20], len(patients))
    return pd.DataFrame(
        {
            "patient": [f"P-{number:03}" for number in patients],
            "visit": np.tile(np.arange(n_visits) + 1, n_patients),
            "age": ages,
            "dose": doses,
            "pressure": (105 + 0.6 * ages - 0.8 * doses + levels + rng.normal(0, 3, len(patients))).round(),
        }
    )


if __name__ == "__main__":
    visits().to_csv("visits.csv", index=False)
