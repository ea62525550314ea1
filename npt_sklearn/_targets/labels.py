"""Several labels for each row, each of which holds, does not hold, or is unknown."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from sklearn.utils import ClassifierTags, Tags
from torch import Tensor

from .._encoding.arrays import target_array
from .._frozen import KERNEL_FLOOR
from .._saved import saved
from .target import Answered, Target


@saved
@dataclass(frozen=True, eq=False)
class Labels(Target):
    """Its labels are the values, where an unknown one has its usual rate, and then 1 for each known one."""

    rates: np.ndarray  # (labels,)

    tag, link, can_sharpen, onnx_outputs = "labels", "logit", True, ("labels", "probabilities")
    usual_members = 4

    @classmethod
    def fit(cls, y: Any, weights: np.ndarray) -> "Labels":
        marks = _read(y, "y")
        if not (known := weights @ ~np.isnan(marks)).all():
            raise ValueError(f"Column {known.argmin()} of y is unknown in every row. Drop it.")
        return cls(weights @ np.nan_to_num(marks) / known)

    @property
    def classes(self) -> np.ndarray:
        return np.arange(len(self.rates))

    @property
    def n_outputs(self) -> int:
        return len(self.rates)

    @property
    def n_labels(self) -> int:
        return 2 * len(self.rates)

    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        marks = _read(y, name)
        if marks.shape[1:] != self.rates.shape:
            raise ValueError(
                f"{name} has shape {marks.shape}, but fit had {self.n_outputs} labels for each row."
            )
        return np.hstack([np.where(np.isnan(marks), self.rates, marks), ~np.isnan(marks)]).astype(np.float32)

    def class_weights(self, y: Any, class_weight: Any, weights: np.ndarray) -> None:
        if class_weight is not None:
            raise ValueError("class_weight needs one label for each row. With several, use sample_weight.")

    def values(self, labels: Any) -> Any:
        return labels[..., : self.n_outputs]

    def vote_scores(self, vote: Tensor) -> Tensor:
        return _logit(vote, 1e-3)

    def answers(self, scores: Tensor) -> Tensor:
        return scores.sigmoid()

    def average(self, scores: Tensor) -> Tensor:
        """As for classes, this is half way between the mean of the logits and that of the probabilities."""
        return ((scores.mean(0) + _logit(scores.sigmoid().mean(0), 1e-7)) / 2).sigmoid()

    def constant_scores(self, means: Tensor) -> Tensor:
        return _logit(means, 1e-7)

    def shift(self, answers: Tensor, effects: Tensor) -> Tensor:
        return (_logit(answers, 1e-7) + effects).sigmoid()

    def values_without(self, labels: Tensor, effects: Tensor, mean_value: Tensor) -> Tensor:
        return self.values(labels) - self.shift(mean_value, effects) + mean_value

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        values, known = labels.chunk(2, -1)
        return ((F.softplus(scores) - values * scores) * known).mean(-1)

    def errors(self, answers: Tensor, labels: Tensor) -> Tensor:
        return self.losses(_logit(answers, 1e-7), labels)

    def random_labels(self, noise: Tensor) -> Tensor:
        return (noise > 0).to(noise.dtype)

    def as_y(self, labels: Tensor) -> Tensor:
        return (self.values(labels) > 0.5).long()

    def for_scorer(self, scorer: Any, answers: np.ndarray, y: np.ndarray) -> tuple[Answered, Any] | None:
        """A scorer takes no unknown label, so with any, the loss decides."""
        marks = _read(y, "y")
        if np.isnan(marks).any():
            return None
        # With two classes, a scorer would take two labels for one that is binary.
        return _AnsweredLabels(self, answers, np.arange(max(self.n_outputs, 3))), marks.astype(int)

    def with_tags(self, tags: Tags) -> Tags:
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_label=True)
        return tags

    def blend(self, each: Tensor, shares: Tensor, sharpness: Tensor | float, offsets: Tensor) -> Tensor:
        """As for classes, a kernel follows the network where it cannot tell how unlikely a label is."""
        own, floor = each[0], KERNEL_FLOOR / 2
        bounded = each[1:].maximum(own.clamp(max=floor)).minimum(own.clamp(min=1 - floor))
        of_kernels = _logit(bounded, 1e-7) + offsets
        return (sharpness * (shares[0] * _logit(own, 1e-7) + (shares[1:] * of_kernels).sum(0))).sigmoid()

    def surprise(self, answers: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        return self.n_outputs * shares @ self.errors(answers, labels)

    def hedged(self, answers: Tensor, n_rows: float) -> Tensor:
        return answers + (0.5 - answers) / (n_rows + 1)

    def to_onnx(self, outputs: Any, answers: str) -> None:
        outputs.add("labels", outputs.graph.Round(answers), [self.n_outputs])
        outputs.add("probabilities", answers, [self.n_outputs])


class _AnsweredLabels(Answered):
    def predict(self, X: Any) -> np.ndarray:
        return (self.answers > 0.5).astype(int)


def _logit(probabilities: Tensor, floor: float) -> Tensor:
    return torch.log(probabilities.clamp(min=floor) / (1 - probabilities).clamp(min=floor))


def _read(y: Any, name: str) -> np.ndarray:
    """The result has 0, 1 and NaN."""
    array = target_array(y, name)
    cells = pd.Series(array.ravel())
    if not (are_valid := cells.isna() | cells.isin([0, 1])).all():
        raise ValueError(
            f"{name} has several columns, and so must hold 0, 1, or NaN for an unknown label. It has "
            f"{cells[~are_valid].iloc[0]!r:.40}. For several targets with more classes, use "
            "MultiOutputClassifier."
        )
    return np.where(cells.isna(), np.nan, cells.isin([1])).reshape(array.shape)
