"""The protocol that every kind of target follows.

A target passes through the model in four forms, each with its own name:

    labels    the truth, encoded: one-hot classes, or scaled numbers. Only losses read it
    values    what other rows read of a label, by attention, in the kernels and in target encoding
    scores    a network's raw outputs, before the link: logits, or the logs of rates
    answers   the scores after the link: probabilities, or scaled numbers. They are on the values' scale

The methods' defaults suit a target whose link is the identity.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from .._saved import saved

MAX_TRACKS = 8
CLASS_ROWS = 50  # It takes this many rows to judge a class by.


class Target(ABC):
    tag: ClassVar[str]  # The kind's name in a saved file.
    link: ClassVar[str] = "identity"  # It may also be "log" or "logit".
    #: Whether the loss is the squared error, which training can reweigh without moving the best answer.
    is_least_squares: ClassVar[bool] = False
    #: Whether the read-out may sharpen or soften its answers, even if they have no baseline to shrink to.
    can_sharpen: ClassVar[bool] = False
    #: Whether the loss may want an answer far from the mean, which is what a kernel gives.
    is_off_centre: ClassVar[bool] = False
    #: Whether its answers must add up to the labels, as those of a generalised linear model do.
    balances: ClassVar[bool] = False
    #: The members that a table of middling size gets on a CPU.
    usual_members: ClassVar[int] = 3

    # Sizes

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The width of the values, the scores and the answers."""

    @property
    def n_labels(self) -> int:
        """The width of the labels."""
        return self.n_outputs

    @property
    def n_free(self) -> int:
        """The outputs that do not follow from the others, as the last class's probability does."""
        return self.n_outputs

    @property
    def n_columns(self) -> int:
        """The columns that it takes up in a table. A class is one, however many outputs it has."""
        return self.n_outputs

    @property
    def n_distributions(self) -> int:
        """The outputs whose quantiles the network learns too."""
        return 0

    # From the user's y, and back

    @abstractmethod
    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        """The labels, as float32 of shape (rows, n_labels). An error calls `y` by its `name`."""

    def decode(self, answers: np.ndarray) -> np.ndarray:
        """The answers in the user's units."""
        return answers

    def admitting(self, y: Any, name: str = "y") -> Self:
        """A target that also allows for these later labels."""
        return self

    def in_time_order(self, y: Any) -> Self:
        """The target for training labels that are known to be in this order in time."""
        return self

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """A code for each row. The held-out rows get each code in its usual share."""
        return np.zeros(len(labels), dtype=int)

    def class_weights(self, y: Any, class_weight: Any, weights: np.ndarray) -> np.ndarray | None:
        """A weight for each class, with a mean of 1 over the rows, if it has classes to weigh."""
        return None

    def tracked(self, y: Any) -> np.ndarray:
        """The numbers of these labels that a series' history follows, as float64 of shape (rows, tracks)."""
        return self.values(self.encode(y))[:, -min(max(self.n_free, 1), MAX_TRACKS) :].astype(np.float64)

    def relative(self) -> "Target | None":
        """The target whose labels are distances from a baseline of each row's own, if it can have one."""
        return None

    def best_constant(self, labels: Tensor, weights: np.ndarray) -> np.ndarray:
        """The one answer that suits these labels best. Only a `relative` target is asked."""
        raise NotImplementedError

    def rebased(self, labels: Tensor, centres: Tensor, scales: Tensor, scaled: Tensor) -> Tensor:
        """The labels, once their numbers have become `scaled` by taking out these centres and scales."""
        return scaled

    def for_offsets(
        self, y: Any, offsets: np.ndarray, weights: np.ndarray
    ) -> tuple["Target", float, np.ndarray]:
        """The target to learn beside these offsets, and the centre and factors that make scores of them."""
        raise ValueError("offset_feature is for a regressor, or for a classifier of two classes.")

    def precision(self, offsets: Tensor) -> Tensor:
        """How much more a label's value tells, (rows,), for the scores that its offset adds."""
        return torch.ones_like(offsets[..., 0])

    # In the network

    def values(self, labels: Any) -> Any:
        """What other rows read of these labels, which are an array or a tensor."""
        return labels

    def cell_values(self, values: Tensor) -> Tensor:
        """The values, as the paper's network embeds them."""
        return values

    def read_vote(self, vote: Tensor) -> Tensor:
        """The mean value of the rows that a row attends to, as the next layer reads it."""
        return vote

    def vote_scores(self, vote: Tensor) -> Tensor:
        """The result of `read_vote`, on the scale of the scores."""
        return vote

    def answers(self, scores: Tensor) -> Tensor:
        """The inverse of the link."""
        return scores

    def average(self, scores: Tensor) -> Tensor:
        """The ensemble's answers, from scores that have the members on their first axis."""
        return self.answers(scores).mean(0)

    def spread(self, answers: Tensor) -> Tensor | float:
        """How the deviation of a label grows with its answer."""
        return 1.0

    def constant_scores(self, means: Tensor) -> Tensor:
        """The best scores for a table without features. Labels are centred on the best constant already."""
        return torch.zeros_like(means)

    def effect_scores(self, effects: Tensor) -> Tensor:
        """From an effect on each of its columns to one on each output."""
        return effects

    def shift(self, answers: Tensor, effects: Tensor) -> Tensor:
        """The answers, with these effects added before the link."""
        return answers + effects

    def values_without(self, labels: Tensor, effects: Tensor, mean_value: Tensor) -> Tensor:
        """The labels' values, as they would be without these effects."""
        return self.values(self.shift(labels, -effects))

    # In training

    @abstractmethod
    def errors(self, answers: Tensor, labels: Tensor) -> Tensor:
        """Each row's loss, from its answers."""

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each row's loss, from its scores."""
        return self.errors(self.answers(scores), labels)

    def random_labels(self, noise: Tensor) -> Tensor:
        """Labels for masking to put in place of true ones, made from standard normal noise."""
        return noise

    def balance(self, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor | None]:
        """How many times as often each row is drawn; and each class's factor in the loss, if one is rare."""
        return torch.ones(len(labels)), None

    def as_y(self, labels: Tensor) -> Tensor:
        """Labels or answers, as skorch's callbacks expect a y."""
        return labels

    def for_scorer(self, scorer: Any, answers: np.ndarray, y: np.ndarray) -> tuple["Answered", Any] | None:
        """The estimator and the y to give a scikit-learn scorer, or None if it cannot judge these rows."""
        return Answered(self, self.decode(answers)), y

    def with_tags(self, tags: Tags) -> Tags:
        """The tags of an estimator that predicts it."""
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    # In the read-out

    def blend(self, each: Tensor, shares: Tensor, sharpness: Tensor | float, offsets: Tensor) -> Tensor:
        """The model's answers. `each` and `shares` have the network's first, and then each kernel's."""
        return sharpness * (shares * each).sum(0)

    def surprise(self, answers: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        """The mean negative log likelihood of a row, here under normal noise of unknown size."""
        return (shares @ self.errors(answers, labels) + 1e-12).log() / 2

    def suits_kernels(self, labels: Tensor, weights: Tensor) -> bool:
        """Whether least squares can learn from these training labels."""
        return True

    def hedged(self, answers: Tensor, n_rows: float) -> Tensor:
        """The answers, made no surer than so many training rows can support."""
        return answers

    # In an ONNX file

    onnx_outputs: ClassVar[tuple[str, ...]] = ()

    def to_onnx(self, outputs: Any, answers: str) -> None:
        """As `decode`, by adding to an `_export.Outputs`."""
        raise NotImplementedError


@saved
@dataclass(frozen=True)
class NoTarget(Target):
    """The target of an imputer, which has no labels."""

    tag, n_outputs = "none", 0

    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        raise ValueError(f"An imputer takes no {name}.")

    def errors(self, answers: Tensor, labels: Tensor) -> Tensor:
        return answers.sum(-1)


class Answered(BaseEstimator):
    """Stands in for an estimator before a scorer, with answers that are known already."""

    def __init__(self, target: Target, answers: np.ndarray, classes_: np.ndarray | None = None) -> None:
        self.target, self.answers, self.classes_ = target, answers, classes_

    @available_if(lambda self: self.classes_ is not None)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.answers

    def predict(self, X: Any) -> np.ndarray:
        return self.answers if self.classes_ is None else self.classes_[self.answers.argmax(1)]

    def __sklearn_tags__(self) -> Tags:
        return self.target.with_tags(super().__sklearn_tags__())
