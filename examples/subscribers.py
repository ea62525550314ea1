"""Invented subscribers of a language course and their lessons, for the guide to churn.

python examples/subscribers.py    # writes subscribers.csv and lessons.csv
"""

import numpy as np
import pandas as pd

EXPORTED = pd.Timestamp("2026-01-01")


def subscribers_and_lessons(n_subscribers: int = 1_500) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those who practised speaking in their trial stay longer. Few leave a yearly plan early."""
    rng = np.random.default_rng(0)
    trial_ended = EXPORTED - pd.to_timedelta(rng.integers(30, 1_000, n_subscribers), "D")
    owners = np.repeat(np.arange(n_subscribers), rng.poisson(5, n_subscribers))
    kinds = rng.choice(["grammar", "speaking", "words"], len(owners))
    minutes = rng.integers(5, 30, len(owners))
    spoken = np.bincount(owners, minutes * (kinds == "speaking"), n_subscribers)

    plans = rng.choice(["monthly", "yearly"], n_subscribers)
    shapes = np.where(plans == "yearly", 2.5, 1.0)
    days_stayed = 400 * (rng.exponential(size=n_subscribers) * np.exp(spoken / 25 - 1)) ** (1 / shapes)
    cancelled = trial_ended + pd.to_timedelta(np.ceil(days_stayed.clip(max=2_000)), "D")
    subscribers = pd.DataFrame(
        {"plan": plans, "trial_ended": trial_ended, "cancelled": cancelled.where(cancelled < EXPORTED)}
    )
    days = trial_ended[owners] + pd.to_timedelta(rng.integers(-30, 0, len(owners)), "D")
    lessons = pd.DataFrame({"subscriber": owners, "day": days, "kind": kinds, "minutes": minutes})
    return subscribers.reset_index(names="subscriber"), lessons.sort_values("day")


if __name__ == "__main__":
    for name, table in zip(("subscribers", "lessons"), subscribers_and_lessons(), strict=True):
        table.to_csv(f"{name}.csv", index=False)
