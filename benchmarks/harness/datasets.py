"""A table with its target and folds, in one form whatever its source."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from . import InputError
from .scoring import score


class Fold(NamedTuple):
    """Row positions."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Dataset:
    """``y`` holds class names as a category, or floats for regression. Other tasks are subclasses."""

    name: str
    X: pd.DataFrame
    y: pd.Series
    folds: list[Fold]
    task_id: int | None = None
    in_time_order: bool = False
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    task: ClassVar[str] = "table"

    def split_last(self, times: np.ndarray | None = None) -> "Dataset":
        """With one fold, which scores the last fifth of the rows, by their position or by their `times`.

        The rows of one moment stay together, those without a time train, and each part is in time order.
        """
        times = np.arange(len(self.y)) if times is None else np.nan_to_num(times, nan=-np.inf)
        order = np.argsort(times, kind="stable")
        if not (n_train := np.sum(times < times[order[len(order) * 4 // 5]])):
            raise InputError("Four fifths of the rows have the earliest time, so none is left to train on.")
        return replace(self, folds=[Fold(order[:n_train], order[n_train:])], in_time_order=True)

    @property
    def is_classification(self) -> bool:
        return isinstance(self.y.dtype, pd.CategoricalDtype)

    @property
    def metric(self) -> str:
        """The score that counts as this dataset's error."""
        return "log_loss" if self.is_classification else "rmse"

    @property
    def child_columns(self) -> list[str]:
        return [name for name, dtype in self.X.dtypes.items() if dtype.type is list]

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """What a model is given as `y`."""
        return self.y.iloc[rows].to_numpy(copy=True)

    def ask(self, estimator: Any, X: pd.DataFrame, **options: Any) -> Any:
        """The answers that `score` needs. This call is timed as the prediction."""
        return (estimator.predict_proba if self.is_classification else estimator.predict)(X, **options)

    def score(self, fold: int, answers: Any) -> tuple[dict[str, float], pd.DataFrame]:
        """The scores, and a line for each test row. Probabilities come with their classes' names."""
        test = self.folds[fold].test
        lines = pd.DataFrame({"truth": self.labels(test)})
        if self.is_classification:
            lines = lines.assign(prediction=answers.idxmax(axis=1)).join(answers.add_prefix("p_"))
        else:
            lines["prediction"] = answers = np.asarray(answers, dtype=float).reshape(len(test))
        return score(self.labels(test), answers, None if self.weights is None else self.weights[test]), lines

    @cached_property
    def _content(self) -> bytes:
        table = pd.concat([self.X, self.y], axis=1)
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray):  # These are the groups, the weights and the events.
                table[f"\0{name}"] = values
        layout = [(name, str(dtype)) for name, dtype in table.dtypes.items()]
        for name in self.child_columns:  # pandas cannot hash lists.
            table[name] = list(map(repr, table[name]))
        cells = pd.util.hash_pandas_object(table, index=False).to_numpy()
        return hashlib.sha256(repr(layout).encode() + cells.tobytes()).digest()

    def fingerprint(self, fold: int) -> str:
        """A hash that changes with any cell, column type or row of the fold."""
        digest = hashlib.sha256(self._content)
        for rows in self.folds[fold]:
            digest.update(np.append(rows, -1).astype("<i8").tobytes())
        return digest.hexdigest()


def tidy_weights(column: pd.Series) -> np.ndarray:
    weights = pd.to_numeric(column, errors="coerce").astype(float)
    if not weights.between(0, np.inf, "left").all() or not weights.any():
        raise InputError(
            f"The weights {column.name!r} must be numbers of 0 or more, with no gaps, and not all 0."
        )
    return weights.to_numpy()


def tidy_features(X: pd.DataFrame) -> pd.DataFrame:
    """Dense columns with text names, and without the accidents of how the table was stored."""
    if X.shape[1] == 0:
        raise InputError("The table has a target but no feature columns.")
    return pd.DataFrame({str(name): _tidy_column(column) for name, column in X.items()})


def _tidy_column(column: pd.Series) -> pd.Series:
    column = column.reset_index(drop=True)
    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.as_unordered()  # OpenML marks every nominal column as ordered
    if column.dtype == object:
        kind = pd.api.types.infer_dtype(column)
        if column.isna().all() or kind in ("decimal", "floating", "integer", "mixed-integer-float"):
            return pd.to_numeric(column).astype("float64")
        if kind in ("date", "datetime"):
            return pd.to_datetime(column, utc=True)
    return column


def tidy_target(y: pd.Series, *, classification: bool) -> pd.Series:
    """Class names as a category of the classes that occur, or finite floats."""
    y = _tidy_column(y)
    if gaps := int(y.isna().sum()):
        raise InputError(
            f"The target {y.name!r} is missing in {gaps} of {len(y)} rows. Remove those rows, "
            "or choose another column with --target."
        )
    if y.nunique() < 2:
        raise InputError(f"The target {y.name!r} never varies. Choose another column with --target.")
    if classification:
        return y.astype(str).astype("category")
    y = y.astype("float64")
    if not np.isfinite(y).all():
        raise InputError(f"The target {y.name!r} has infinite values. Remove those rows.")
    return y
