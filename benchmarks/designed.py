"""Designed experiments: full grids of settings with little noise, beside CatBoost. Needs the `peers` extra.

Each setting is a random number. The response is a sum of random effects of single factors and of their
combinations, plus noise of 1% of its spread. Four fifths of the grid train, and the rest test.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from harness.datasets import Dataset, Fold
from harness.fitting import evaluate
from harness.models import get_model
from harness.study import Rows, print_rows

#: For each count of settings, the standard deviation of each effect, by the factors that it depends on.
DESIGNS: dict[tuple[int, ...], dict[tuple[int, ...], float]] = {
    (10, 4, 4, 5): {(0,): 3, (1,): 1, (0, 1): 0.5, (2, 3): 0.2},
    (3, 3, 3, 3, 3, 3): {(0,): 2, (1,): 1, (2,): 1, (3,): 0.5, (0, 4): 0.5, (1, 2, 5): 0.3},
    (15, 12, 6): {(0,): 2, (1,): 2, (2,): 1, (0, 2): 0.5},
}


def generate(shape: tuple[int, ...], seed: int) -> Dataset:
    rng, grid = np.random.default_rng(seed), np.array(list(itertools.product(*map(range, shape))))
    X = pd.DataFrame({f"factor {j}": rng.normal(size=count)[grid[:, j]] for j, count in enumerate(shape)})
    y = np.zeros(len(grid))
    for factors, spread in DESIGNS[shape].items():
        y += spread * rng.normal(size=[shape[j] for j in factors])[tuple(grid[:, factors].T)]
    y += 0.01 * y.std() * rng.normal(size=len(y))
    train, test = np.split(rng.permutation(len(y)), [len(y) * 4 // 5])
    return Dataset(" × ".join(map(str, shape)), X, pd.Series(y), [Fold(train, test)])


def compare(peer: str = "catboost", n_seeds: int = 3) -> Rows:
    for shape in DESIGNS:
        ratios = {}
        for seed in range(n_seeds):
            dataset = generate(shape, seed)
            ours, theirs = (evaluate(get_model(name), dataset, 0).measures["rmse"] for name in ("npt", peer))
            ratios[f"RMSE ÷ {peer}'s, seed {seed}"] = ours / theirs
        yield {"grid": dataset.name} | ratios


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args()
    print_rows(compare())
