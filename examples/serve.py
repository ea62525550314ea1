"""Serve a saved model from several threads, one record at a time."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sklearn.datasets import load_wine

from npt_sklearn import DataWarning, NPTClassifier, load

X, y = load_wine(return_X_y=True, as_frame=True)
NPTClassifier(effort=0.25, random_state=0).fit(X[::2], y[::2]).save("wine.npt")

# Each answer then depends on its own record alone, and each request keeps to one core.
model = load("wine.npt").set_params(transductive=False, n_jobs=1)


def answer(record: dict[Any, Any]) -> int:
    return int(model.predict([record])[0])


# A record that lacks a key, or spells a level in an unknown way, is now refused, and not guessed at.
with warnings.catch_warnings(action="error", category=DataWarning), ThreadPoolExecutor(4) as threads:
    answers = list(threads.map(answer, X[1::2].to_dict("records")))
print(f"{len(answers)} requests, of which {(answers == y[1::2]).mean():.0%} were answered correctly.")
