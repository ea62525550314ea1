"""An invented table of second-hand furniture, oldest listing first, for the demo and the tutorial.

python examples/listings.py    # writes listings.csv
"""

import numpy as np
import pandas as pd

#: What each word of a title adds to the price.
ITEMS = {"stool": 40, "chair": 60, "bookcase": 90, "desk": 120, "dining table": 160, "wardrobe": 200}
MATERIALS = {"plastic": 0, "pine": 10, "steel": 25, "oak": 60, "walnut": 90}
COLOURS = dict.fromkeys(["white", "black", "green", "grey", "red", "brown"], 0)
REMARKS = {"badly scratched": -25, "needs repair": -30, "must go today": -10, "": 0, "as new": 30}
N_SELLERS = 300


def listings(n_rows: int = 3_000, seed: int = 0) -> pd.DataFrame:
    """Each seller has a mark-up of their own, sellers keep joining, and prices creep up."""
    rng, time = np.random.default_rng(seed), np.linspace(0, 1, n_rows)
    vocabularies = COLOURS, MATERIALS, ITEMS, REMARKS
    words = [pd.Series(rng.choice(list(vocabulary), n_rows)) for vocabulary in vocabularies]
    worth = sum(drawn.map(vocabulary) for drawn, vocabulary in zip(words, vocabularies, strict=True))
    sellers = (N_SELLERS * (0.7 * time + 0.3 * rng.random(n_rows))).astype(int)
    mark_ups, width = rng.uniform(0, 100, N_SELLERS), rng.integers(40, 200, n_rows)
    return pd.DataFrame(
        {
            "listed": (pd.Timestamp("2024-01-01") + pd.to_timedelta(730 * time, "D")).strftime("%Y-%m-%d"),
            "seller": [f"S-{number:04}" for number in sellers],
            "title": [" ".join(parts).strip().capitalize() for parts in zip(*words, strict=True)],
            "width": pd.Series([f"{cm} cm" for cm in width]).mask(rng.random(n_rows) < 0.1),
            "delivery": rng.choice(["pick-up", "courier"], n_rows),
            "price": (worth + mark_ups[sellers] + 0.3 * width + 30 * time + rng.normal(0, 8, n_rows)).round(),
        }
    )


if __name__ == "__main__":
    listings().to_csv("listings.csv", index=False)
