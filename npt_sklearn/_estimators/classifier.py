"""NPTClassifier."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from .._encoding.declared import directions_of
from .._encoding.values import listing
from .._model.model import FittedModel
from .._table.inputs import FitInputs, check_length
from .._targets.classes import Classes
from .._targets.labels import Labels
from .._warnings import warn
from .parameters import documented
from .supervised import SupervisedNPT

MAX_CLASSES = 1_000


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
    offset_feature: Any = None

    _targets = Classes, Labels

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row or, of several labels, 1 for each that is likely and else 0."""
        return self._decode(self.predict_proba(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (rows, classes), in the order of `classes_`; or (rows, labels)."""
        answers = self._ask(X, FittedModel.predict)
        return self._model.encoder.target.decode(answers)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Of several labels, a row counts as right if all those that are known are."""
        predicted, target = self.predict(X), self._model.encoder.target
        if isinstance(target, Labels):
            values, are_known = np.hsplit(target.encode(y), 2)
            check_length("y", len(values), len(predicted))
            y = np.where(are_known, values, predicted).astype(int)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def to_onnx(self, path: str | os.PathLike[str], X: Any = None) -> None:
        """Write the model as one ONNX file, with the outputs `label` and `probabilities`.

        The file holds the training rows, rescaled, so share it only with those who may see them.

        Parameters
        ----------
        path : str or Path
            The file to write.
        X : table, optional
            Needed if the model reads IDs, of which it keeps only hashes: the file lists those in this table.
        """
        self._to_onnx(path, X)

    def _target(self, inputs: FitInputs, earlier: FittedModel | None) -> Classes | Labels:
        if earlier and isinstance(earlier.encoder.target, Labels):
            return earlier.encoder.target
        if not earlier and inputs.y.ndim == 2 and inputs.y.shape[1] > 1:
            return Labels.fit(inputs.y, inputs.relative_weights)
        if earlier and isinstance(earlier.encoder.target, Classes):
            _warn_of_absent_classes(earlier.encoder.target, inputs.y)
            return earlier.encoder.target
        encoder = Classes.fit(inputs.y)
        _check_classes(inputs.y, encoder.n_outputs)
        if encoder.n_outputs != 2 and directions_of(self.monotonic_cst, inputs.frame.columns.tolist()):
            raise ValueError(
                f"monotonic_cst needs two classes, and y has {encoder.n_outputs}: the probabilities of more "
                "have no one direction. Merge the classes into two, or use NPTRegressor if they are ordered."
            )
        return encoder

    def _decode(self, outputs: np.ndarray) -> np.ndarray:
        if isinstance(self._model.encoder.target, Labels):
            return (outputs > 0.5).astype(int)
        return self.classes_[outputs.argmax(1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _warn_of_absent_classes(encoder: Classes, y: np.ndarray | pd.Series) -> None:
    if absent := np.delete(encoder.classes, encoder.locate(y)).tolist():
        warn(
            f"y has no row of the classes {listing(absent)}. A warm start learns from these rows alone, and "
            "keeps only them as the context, so it will stop predicting those classes. Include earlier rows, "
            "or add the new ones by with_context(X, y, append=True)."
        )


def _check_classes(y: np.ndarray | pd.Series, n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. If y is a continuous quantity, "
            "use NPTRegressor. Otherwise merge the rare classes."
        )
    if n_classes > 50 and y.dtype.kind in "iuf":
        singletons = np.sum(np.unique(y, return_counts=True)[1] == 1)
        if singletons > n_classes / 2:
            raise ValueError(
                f"Unknown label type: y looks continuous, since {singletons} of its {n_classes} numbers "
                "occur only once. Use NPTRegressor or, if these really are classes, pass y.astype(str)."
            )
