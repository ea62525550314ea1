"""NPTClassifier and NPTRegressor."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from ._base import Auto, BaseNPT
from ._calibration import check_levels
from ._docstrings import documented
from ._encoding import ClassEncoder, TargetScaler
from ._examples import Examples, RawExamples
from ._limits import check_classes
from ._model import label_range


@dataclass(kw_only=True, eq=False, repr=False)
class SupervisedNPT(BaseNPT):
    p_target: float | Auto = "auto"
    feature_loss_weight: float | Auto = "auto"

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
            Numbers, text, categories, booleans and dates, with or without gaps.
        y : array-like of shape (rows,), or (rows, targets) for a regressor
            Labels of any type, or numbers, without gaps.
        sample_weight : array-like of shape (rows,), optional
            Weighs a row in the loss and in the context. A weight of 0 drops it.
        groups : array-like of shape (rows,), optional
            Whole groups are held out, and in training a row reads no label from its own group.
        X_val, y_val : optional
            Validation rows to use in place of `validation_fraction`. They join the context afterwards.
        X_unlabeled : optional
            Rows without labels, which join the feature loss and the context.
        """
        _require(y)
        return self._fit(X, y, sample_weight, groups, X_val, y_val, X_unlabeled)

    def embed(self, X: Any) -> np.ndarray:
        """A vector for each row, of shape (rows, width), for clustering, plots or another model.

        It comes from the row's features alone: neither the context nor the other rows have any part in it.
        """
        with self._asking() as query:
            return self._model.embed(self._frame(X), query)

    def neighbors(self, X: Any = None, n_neighbors: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """The training rows that each prediction attends to most.

        Parameters
        ----------
        X : table, optional
            Without it, the answer is for each row of the `X` given to `fit`, leaving itself out. A row that
            was dropped for its `sample_weight` of 0 gets NaN and -1. In "paper", a row still reads its own
            label, which may steer where its later layers look.
        n_neighbors : int, default=5

        Returns
        -------
        weights : ndarray of shape (rows, n_neighbors)
            Falling. Each is a share of the row's attention over all labelled rows, averaged over the members.
        indices : ndarray of shape (rows, n_neighbors)
            Positions in the `X` given to `fit`. The rows of `X_val` are numbered on from its end.
        """
        if not isinstance(n_neighbors, Integral) or isinstance(n_neighbors, bool) or n_neighbors < 1:
            raise ValueError(f"n_neighbors must be a whole number from 1, got {n_neighbors!r}.")
        with self._asking() as query:
            return self._model.neighbors(None if X is None else self._frame(X), query, int(n_neighbors))

    def with_context(self, X: Any, y: Any) -> Self:
        """A new fitted estimator, with the same weights, that attends over these rows instead.

        Nothing is trained. So a row that is left out no longer shows its label, but what the weights learnt
        from it remains.
        """
        _require(y)
        with self._asking() as query:
            raw = RawExamples.read(self._frame(X), y)
            examples = Examples.encode(raw, self._model.coder, getattr(self, "class_weight", None))
            labels = label_range(examples.rows, self._model.label_range)
            model = replace(self._model, examples=examples, label_range=labels)
            model.predictor(query)
        return self._with_model(model)


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class NPTClassifier(ClassifierMixin, SupervisedNPT):
    """A Non-Parametric Transformer that classifies a row by attending to other rows and their labels.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> NPTClassifier(max_steps=50, random_state=0).fit(X, y).predict(X.iloc[[0, 100]])
    array([0, 2])
    """

    class_weight: dict[Any, float] | str | None = None

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        return self._decode(self.predict_proba(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (rows, classes), in the order of `classes_`."""
        with self._asking() as query:
            return self._model.predict(self._frame(X), query)

    def _fit_target(self, y: Any) -> ClassEncoder:
        encoder = ClassEncoder.fit(y)
        check_classes(y, encoder.n_outputs)
        return encoder

    def _decode(self, outputs: np.ndarray) -> np.ndarray:
        return self.classes_[outputs.argmax(1)]


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class NPTRegressor(RegressorMixin, SupervisedNPT):
    """A Non-Parametric Transformer that predicts one or several numbers by attending to other rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> NPTRegressor(max_steps=50, random_state=0).fit(X, y).predict(X[:3], quantiles=[0.05, 0.95]).shape
    (3, 2)
    """

    def predict(self, X: Any, quantiles: Any = None) -> np.ndarray:
        """The expected target of each row, or its quantiles.

        Parameters
        ----------
        X : table
        quantiles : list of float, optional
            Levels strictly between 0 and 1. The answers never cross. A level that is further out than the
            held-out rows can show gets the answer of the outermost one that they can.

        Returns
        -------
        ndarray
            Shaped as `y` was, with one more last axis for `quantiles`. An expected value stays within the
            range of the training targets.
        """
        with self._asking() as query:
            if quantiles is None:
                return self._decode(self._model.predict(self._frame(X), query))
            if self._model.calibration is None:
                warnings.warn(
                    "These quantiles are not calibrated, and are probably too narrow, because no rows were "
                    "held out from all of the training. Fit afresh with validation_fraction above 0, "
                    "or pass X_val.",
                    stacklevel=2,
                )
            return self._decode(self._model.quantiles(self._frame(X), query, check_levels(quantiles)))

    def _fit_target(self, y: Any) -> TargetScaler:
        return TargetScaler.fit(y)

    def _decode(self, outputs: np.ndarray) -> np.ndarray:
        assert isinstance(self._model.coder.target, TargetScaler)
        return self._model.coder.target.inverse(outputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _require(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
