"""A scikit-learn scorer, applied to the answers that a member gives for its held-out rows."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from torch import Tensor

from .._encoding.classes import ClassEncoder
from .._encoding.targets import TargetScaler
from .._table.encoder import RowEncoder
from .._table.inputs import FitInputs
from .validation import Validation


class _GivenNumbers(RegressorMixin, BaseEstimator):
    """Stands in for the regressor, with the answers that are known already."""

    def __init__(self, answers: np.ndarray) -> None:
        self.answers = answers

    def predict(self, X: Any) -> np.ndarray:
        return self.answers


class _GivenProbabilities(ClassifierMixin, BaseEstimator):
    def __init__(self, answers: np.ndarray, classes_: np.ndarray) -> None:
        self.answers, self.classes_ = answers, classes_

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.answers.argmax(1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.answers


@dataclass(frozen=True)
class Scoring:
    scoring: Any
    encoder: RowEncoder
    inputs: FitInputs

    def __call__(self, validation: Validation, outputs: Tensor) -> list[float]:
        """Each member's score, from its `outputs` (members, rows, outputs). NaN where it has none."""
        scores = []
        for member, weights in enumerate(validation.weights.double().cpu().numpy()):
            held = np.flatnonzero(weights)
            rows, answers = validation.truth[member][held], outputs[member, held]
            if not len(held) or not answers.isfinite().all():
                scores.append(np.nan)
                continue
            X, labels = self.inputs.validation_rows(validation.index[member, held].cpu().numpy())
            if self.encoder.schema.classify:
                answers, labels = answers.double().softmax(-1), rows.labels.argmax(1).cpu().numpy()
            elif self.encoder.trend:
                answers = self.encoder.trend.put_back(answers, rows.numbers)
            try:
                scores.append(self._score(X, answers.cpu().numpy(), labels, weights[held]))
            except (AttributeError, ValueError) as error:
                task = "a classifier's classes" if self.encoder.schema.classify else "a regressor's numbers"
                cause = f" ({error})" if isinstance(error, ValueError) else ""
                raise ValueError(
                    f"scoring={self.scoring!r} cannot score {task}{cause}. Choose a scorer for this task."
                ) from error
        return scores

    def _score(self, X: Any, answers: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
        scorer, target = get_scorer(self.scoring), self.encoder.target
        # scikit-learn has no public way to ask what a scorer's metric takes, or has been given.
        metric, given = getattr(scorer, "_score_func", scorer), getattr(scorer, "_kwargs", {})
        accepted = inspect.signature(metric).parameters
        extras: dict[str, Any] = {}
        if "sample_weight" in accepted and np.ptp(weights) > 0:
            extras["sample_weight"] = weights
        if isinstance(target, TargetScaler):
            numbers = target.inverse(answers)
            numbers[numbers == 0] = 1e-100  # an answer that was clipped at 0, which a deviance would refuse
            truth = labels.astype(np.float64).reshape(numbers.shape)
            return float(scorer(_GivenNumbers(numbers), X, truth, **extras))
        assert isinstance(target, ClassEncoder)
        takes_probabilities = "predict_proba" in np.ravel(getattr(scorer, "_response_method", ""))
        if takes_probabilities and len(set(labels)) < target.n_outputs:
            return np.nan  # the metric would refuse probabilities of a class that these rows lack
        # With codes for labels, the positive class is `classes_[1]`, unless the user has named another.
        names_classes = {"pos_label", "labels"} & given.keys() or not metric.__module__.startswith("sklearn.")
        by_name = names_classes and ("pos_label" in given or "pos_label" not in accepted)
        classes = target.classes if by_name else np.arange(target.n_outputs)
        return float(scorer(_GivenProbabilities(answers, classes), X, classes[labels], **extras))
