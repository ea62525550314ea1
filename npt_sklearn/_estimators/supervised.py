"""What the estimators with labels share."""

import os
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._explanation import explain, importances
from .._model.model import FittedModel, PredictOptions
from .._model.predictor import LazyRows
from .._table.inputs import FitInputs, errors_in
from .base import Auto, BaseNPT


@dataclass(kw_only=True, eq=False, repr=False)
class SupervisedNPT(BaseNPT):
    p_target: float | Auto = "auto"
    feature_loss_weight: float | Auto = "auto"
    text_features: Any = "auto"
    scoring: Any = None
    monotonic_cst: Any = None
    series_features: Any = "auto"
    horizon: int | Auto = "auto"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        X_unlabeled: Any = None,
    ) -> Self:
        """Train on a table, and keep its rows as the context of later predictions.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (rows, columns)
            Numbers, text, categories, IDs, dates, booleans, vectors and sets of child rows, with any gaps.
        y : array-like of shape (rows,) or (rows, columns)
            Labels of any type, or numbers, without gaps. Several columns are several targets, several labels
            of 0 and 1 with NaN for an unknown one, or for `NPTSurvival` the events and their times.
        sample_weight : array-like of shape (rows,), optional
            Weighs a row in the loss and in the context. A weight of 0 drops it.
        groups : array-like of shape (rows,), optional
            Whole groups are held out, and in training a row reads no label from its own group. Without it,
            `fit` looks for entities itself, and serves both known and new ones.
        X_val, y_val : optional
            Validation rows to use in place of `validation_fraction`. They join the context afterwards. Each
            has the mean weight, so where weights differ much, as exposures do, leave the split to `fit`.
        X_unlabeled : optional
            Rows without labels, which join the feature loss and the context.
        """
        _require(y)
        if self.scoring is not None and self.validation_fraction == 0 and X_val is None:
            raise ValueError(
                "scoring needs rows to score, and validation_fraction=0 holds none out. "
                "Raise it, pass X_val, or set scoring=None."
            )
        return self._fit(X, y, sample_weight, groups, X_val, y_val, X_unlabeled)

    def embed(self, X: Any) -> np.ndarray:
        """A vector for each row, of shape (rows, width), for clustering, plots or another model.

        It comes from the row's features alone: neither the context nor the other rows have any part in it.
        Nor do the target encodings of its IDs, which are made of labels.
        """
        with self._predicting() as options:
            return self._model.embed(self._source(X), options)

    def neighbors(self, X: Any = None, n_neighbors: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """The training rows that each prediction attends to most. Target encoding is not counted.

        Parameters
        ----------
        X : table, optional
            Without it, the answer is for each row of the `X` given to `fit`, leaving itself out. A row that
            was dropped for its `sample_weight` of 0 gets NaN and -1. In "paper", a row still reads its own
            label, which may steer where its later layers look.
        n_neighbors : int, default=5
            How many to give for each row.

        Returns
        -------
        weights : ndarray of shape (rows, n_neighbors)
            Falling. Each is a share of the row's attention over the labelled rows of its region, averaged
            over the members and blended with the read-out's positive weights.
        indices : ndarray of shape (rows, n_neighbors)
            Positions in the `X` given to `fit`. The rows of `X_val` are numbered on from its end.
        """
        if not isinstance(n_neighbors, Integral) or isinstance(n_neighbors, bool) or n_neighbors < 1:
            raise ValueError(f"n_neighbors must be a whole number from 1, got {n_neighbors!r}.")
        if X is None:
            with self._predicting() as options:
                found = self._model.neighbors(None, options, int(n_neighbors))
        else:
            found = self._ask(X, partial(FittedModel.neighbors, count=int(n_neighbors)))
        return found[:, 0], found[:, 1].astype(np.int64)

    def explain(self, X: Any, background: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """What each column adds to each row's answer, against a background: its Shapley value.

        Parameters
        ----------
        X : table
            The rows to explain.
        background : table, optional
            The rows to compare with, such as the approved applicants, or a single row. By default, the
            training rows, with their sample weights.

        Returns
        -------
        contributions : ndarray of shape (rows, columns of X)
            0 for an ignored column. Classes, or several targets, have one more last axis.
        base : ndarray of shape (rows,)
            The background's mean answer, with the same last axis. ``base + contributions.sum(1)`` is what
            `predict_proba`, or a regressor's `predict`, gives with ``transductive=False``.
        """

        def explained(model: FittedModel, source: LazyRows, options: PredictOptions) -> Any:
            with errors_in("background"):  # It may well be a narrow slice, so it is not checked for drift.
                rows = None if background is None else model.encoded(self._frame(background))
            return explain(model, source, options, rows)

        return self._ask(X, explained)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the contributions that `explain` finds in some of the stored rows.

        They sum to 1, and are worked out on first use.
        """
        with self._predicting() as options:
            return importances(self._model, options)

    def __dir__(self) -> list[str]:
        """A notebook shows every fitted attribute that is listed here, and the importances take seconds."""
        names = (name for name in object.__dir__(self) if name != "feature_importances_")
        return [name for name in names if hasattr(self, name)]

    def with_context(self, X: Any, y: Any, sample_weight: Any = None, *, append: bool = False) -> Self:
        """A new fitted estimator, with the same weights, that attends over these rows.

        Nothing is trained. So a row that is left out no longer shows its label, but what the weights learnt
        from it remains.

        Parameters
        ----------
        X, y : table and labels
            The rows to attend over.
        sample_weight : array-like of shape (rows,), optional
            When appending, in the unit of the earlier ones. Without it, each row has their mean.
        append : bool, default=False
            Whether the stored rows stay. `neighbors` then numbers the new ones on from the last labelled row.
        """
        _require(y)
        with self._predicting() as options:
            inputs = FitInputs.read(self._frame(X), y, sample_weight)
            class_weight, is_weighted = getattr(self, "class_weight", None), sample_weight is not None
            if append:
                model = self._model.each_changed(lambda each: each.with_appended(inputs, is_weighted))
            else:
                model = self._model.each_changed(lambda each: each.with_replaced(inputs, class_weight))
            model.predictor(options)  # This divides the rows. A region is solved when a row first needs it.
        return self._with_model(model)

    def _to_onnx(self, path: str | os.PathLike[str], X: Any, asked: np.ndarray | None = None) -> None:
        with self._predicting() as options:
            try:
                from .._export.file import write_onnx
            except ImportError as error:
                fix = "Install it with: pip install onnx onnxscript"
                raise ImportError(f"to_onnx needs the `onnx` extra ({error}). {fix}") from error
            write_onnx(Path(path), self._model, options, None if X is None else self._frame(X), asked)


def _require(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
