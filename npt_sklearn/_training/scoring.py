"""A scikit-learn scorer, applied to the answers that a member gives for its held-out rows."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from torch import Tensor

from .._table.encoder import RowEncoder
from .._table.inputs import FitInputs
from .validation import Validation


@dataclass(frozen=True)
class Scoring:
    scoring: Any
    encoder: RowEncoder
    inputs: FitInputs

    def __call__(self, validation: Validation, scores: Tensor) -> list[float]:
        """Each member's result, from its raw `scores` (members, rows, outputs). NaN where it has none."""
        results = []
        for member, weights in enumerate(validation.weights.double().cpu().numpy()):
            held = np.flatnonzero(weights)
            answers = self.encoder.target.answers(scores[member, held].double())
            if not len(held) or not answers.isfinite().all():
                results.append(np.nan)
                continue
            answers = self.encoder.put_back(answers, validation.truth[member][held])
            X, y = self.inputs.validation_rows(validation.index[member, held].cpu().numpy())
            try:
                results.append(self._score(X, y, answers.cpu().numpy(), weights[held]))
            except (AttributeError, ValueError) as error:
                cause = f" ({error})" if isinstance(error, ValueError) else ""
                raise ValueError(
                    f"scoring={self.scoring!r} cannot score this estimator's answers{cause}. "
                    "Choose a scorer for this task."
                ) from error
        return results

    def _score(self, X: Any, y: np.ndarray, answers: np.ndarray, weights: np.ndarray) -> float:
        scorer = get_scorer(self.scoring)
        if not (given := self.encoder.target.for_scorer(scorer, answers, y)):
            return np.nan
        # scikit-learn has no public way to ask what a scorer's metric takes.
        takes_weights = (
            "sample_weight" in inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
        )
        extras = {"sample_weight": weights} if takes_weights and np.ptp(weights) > 0 else {}
        return float(scorer(given[0], X, given[1], **extras))
