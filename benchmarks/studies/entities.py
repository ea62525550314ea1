"""Tables with several rows for each patient, firm or animal, whom the column `entity` names."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from harness.datasets import Dataset, Fold
from harness.study import Rows, Split, study

N_SEEDS = 3


def scored(table: Dataset, tested: np.ndarray, seed: int, groups: pd.Series | None = None) -> pd.Series:
    """The error on the rows that `tested` marks, and the percentage of them in their 90% interval."""
    split = Split(table, Fold(np.flatnonzero(~tested), np.flatnonzero(tested)))
    model = split.npt(random_state=seed)
    model.fit(split.X_train, split.y_train, groups=None if groups is None else groups[~tested])
    coverage = np.nan
    if not split.is_classification:
        coverage = 100 * split.y_test.between(*model.predict(split.X_test, quantiles=[0.05, 0.95]).T).mean()
    return pd.Series({"error": split.error_of(model), "coverage": coverage})


@study("pbcseq,males,dietox,empluk")
def entities(split: Split) -> Rows:
    """The error and the coverage for new entities and for known ones, with and without their ID."""
    X, names = split.dataset.X, split.dataset.X["entity"]
    for has_id, columns in ("yes", X), ("no", X.drop(columns="entity")):
        table, draws = replace(split.dataset, X=columns), []
        for seed in range(N_SEEDS):
            strangers = np.random.default_rng(seed).permutation(names.unique())[: names.nunique() // 3]
            new, known = names.isin(strangers).to_numpy(), np.random.default_rng(seed).random(len(X)) < 1 / 3
            cases = {
                "new": scored(table, new, seed),
                "groups": scored(table, new, seed, names),
                "known": scored(table, known, seed),
            }
            draws.append(pd.DataFrame(cases))
        mean: Any = sum(draws) / N_SEEDS
        yield {
            "ID column": has_id,
            "new: error": mean["new"]["error"],
            "÷ that with groups": mean["new"]["error"] / mean["groups"]["error"],
            "new: coverage, %": round(mean["new"]["coverage"], 0),
            "known: error": mean["known"]["error"],
            "known: coverage, %": round(mean["known"]["coverage"], 0),
        }
