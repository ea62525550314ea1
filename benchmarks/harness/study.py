"""What the studies and the papers' experiments have in common."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .datasets import Dataset, Fold
from .models import get_model
from .scoring import by_class, error
from .text import markdown_table

Rows = Iterator[dict[str, Any]]


class Split:
    """The training and test rows of a table: those of `fold`, or else of its first scored fold."""

    def __init__(self, dataset: Dataset, fold: Fold | None = None) -> None:
        train, test = fold or dataset.folds[0]
        self.dataset, self.is_classification = dataset, dataset.is_classification
        self.X_train, self.y_train = dataset.X.iloc[train], dataset.y.iloc[train]
        self.X_test, self.y_test = dataset.X.iloc[test], dataset.y.iloc[test]

    def npt(self, **params: Any) -> Any:
        """One of our estimators, unfitted, on one thread."""
        return get_model("npt", **params).build(self.is_classification)

    def fit(self, **params: Any) -> Any:
        return self.npt(**params).fit(self.X_train, self.y_train)

    def predict(self, model: Any, X: pd.DataFrame) -> np.ndarray:
        """Probabilities in the order of the target's categories, or numbers."""
        if not self.is_classification:
            return model.predict(X)
        return by_class(model.predict_proba(X), model.classes_, self.y_train.cat.categories).to_numpy()

    def error(self, predicted: np.ndarray, rows: Any = slice(None)) -> float:
        """Log loss or RMSE over the test rows, or some of them."""
        truth, predicted = self.y_test.to_numpy()[rows], predicted[rows]
        if self.is_classification:
            return error(truth, pd.DataFrame(predicted, columns=self.y_train.cat.categories))
        return error(truth, predicted)

    def error_of(self, model: Any) -> float:
        return self.error(self.predict(model, self.X_test))


class Study(NamedTuple):
    """`measure` gets a `Split` of each of `tables`. If there are none, it generates its own."""

    measure: Callable[..., Rows]
    tables: str


STUDIES: dict[str, Study] = {}


def study(tables: str = "") -> Callable[[Callable[..., Rows]], Callable[..., Rows]]:
    """Offer a function on the command line of study.py."""

    def register(measure: Callable[..., Rows]) -> Callable[..., Rows]:
        STUDIES[measure.__name__.replace("_", "-")] = Study(measure, tables)
        return measure

    return register


def print_rows(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Print a Markdown table. Rows that are still being measured also go to standard error as they come."""
    printed, lines = [], []
    for row in rows:
        printed.append(row)
        lines.append([f"{value:.4g}" if isinstance(value, float) else str(value) for value in row.values()])
        if isinstance(rows, Iterator):
            print(*map("{}: {}".format, row, lines[-1]), sep="; ", file=sys.stderr)
    print(markdown_table(printed[0] if printed else [], lines))
    return printed
