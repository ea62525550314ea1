"""What the scripts that each measure one thing have in common."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .datasets import Dataset
from .local import load_table
from .models import get_model
from .scoring import by_class, error
from .text import markdown_table

Rows = Iterator[dict[str, Any]]


class Split(NamedTuple):
    """The first scored fold of a table."""

    dataset: Dataset
    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series

    @property
    def is_classification(self) -> bool:
        return self.dataset.is_classification

    def npt(self, **params: Any) -> Any:
        """One of our estimators, unfitted, on one thread."""
        return get_model("npt", **params).build(self.is_classification)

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


def first_folds(folder: Path, names: Iterable[str]) -> Iterator[Split]:
    for name in names:
        table = load_table(folder / f"{name}.parquet")
        train, test = table.folds[0]
        yield Split(table, table.X.iloc[train], table.y.iloc[train], table.X.iloc[test], table.y.iloc[test])


def run_studies(description: str | None, studies: Mapping[str, tuple[Callable[[Split], Rows], str]]) -> None:
    """The command line of a script. A study is a function from a table to figures, and its own tables."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--data-dir", type=Path, required=True, help="parquet tables with the target last")
    parser.add_argument("--datasets", help="comma-separated names, in place of the study's own")
    args = parser.parse_args()
    study, names = studies[args.study][0], (args.datasets or studies[args.study][1]).split(",")
    if absent := [name for name in names if not (args.data_dir / f"{name}.parquet").exists()]:
        parser.error(
            f"{args.data_dir} has no parquet file for {', '.join(absent)}. Choose others with --datasets."
        )
    print_rows(
        {"table": split.dataset.name} | row
        for split in first_folds(args.data_dir, names)
        for row in study(split)
    )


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
