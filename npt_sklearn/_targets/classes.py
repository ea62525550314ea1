"""One class for each row, learnt by cross-entropy."""

import inspect
import math
import re
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils import ClassifierTags, Tags, column_or_1d
from torch import Tensor

from .._encoding.arrays import refuse_missing, target_array
from .._encoding.values import as_text, canonical, factorize, listing, object_array, sort_key
from .._frozen import KERNEL_FLOOR, MAX_SCORE
from .._packing import pack_value
from .._saved import restore, saved
from .._warnings import warn
from .target import CLASS_ROWS, Answered, Target

RARE_SHARE = 0.1  # A class is drawn as if it had at least this share of an average class's rows.
MAX_OVERSAMPLING = 50


@saved
class Classes(Target):
    """Its labels are one-hot rows, and its answers probabilities, both in the order of `classes`."""

    tag, link, n_columns, onnx_outputs = "classes", "logit", 1, ("label", "probabilities")
    can_sharpen = True
    usual_members = 4  # Averaging does more for log loss than for squared error.

    def __init__(self, classes: np.ndarray) -> None:
        self.classes = classes
        self._positions = {canonical(label): i for i, label in enumerate(classes)}

    @classmethod
    def fit(cls, y: Any) -> "Classes":
        labels = target_array(y, "y")
        if labels.shape[1:] == (1,):
            column_or_1d(np.empty(labels.shape), warn=True)  # for scikit-learn's own warning
        labels, codes, values = _read_labels(labels, "y")
        refuse_missing(np.array([as_text(value) == "" for value in values])[codes], "y")
        _question_classes(values)
        fractions = [value for value in values if isinstance(value, float)]  # Whole floats have become ints.
        declared = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        if fractions and not declared and all(isinstance(value, int | float) for value in values):
            raise ValueError(
                f"Unknown label type: continuous. y has values such as {listing(fractions, 3)}. Use "
                "NPTRegressor to predict a number or, if these really are classes, pass y.astype(str)."
            )
        first_rows = np.unique(codes, return_index=True)[1]
        return cls(labels[first_rows[sorted(range(len(values)), key=lambda i: sort_key(values[i]))]])

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    @property
    def n_free(self) -> int:
        return len(self.classes) - 1

    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        positions = self.locate(y, name)
        one_hot = np.zeros((len(positions), self.n_outputs), dtype=np.float32)
        one_hot[np.arange(len(positions)), positions] = 1
        return one_hot

    def decode(self, answers: np.ndarray) -> np.ndarray:
        """The probabilities sum to 1 in float64."""
        return answers / answers.sum(1, keepdims=True)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels.argmax(1)

    def class_weights(self, y: Any, class_weight: Any, weights: np.ndarray) -> np.ndarray | None:
        if class_weight is None:
            return None
        totals = np.bincount(self.locate(y), weights, self.n_outputs)
        if isinstance(class_weight, str):  # It is "balanced".
            of_classes = 1 / np.where(totals > 0, totals, totals.mean())
        else:
            of_classes = self._given_weights(class_weight)
        if not of_classes @ totals:
            raise ValueError("class_weight is zero for every class in y. At least one must be positive.")
        return of_classes / np.average(of_classes, weights=totals)

    def _given_weights(self, class_weight: Mapping[Any, Any]) -> np.ndarray:
        for label, weight in class_weight.items():
            if not (isinstance(weight, int | float | np.integer | np.floating) and 0 <= weight < math.inf):
                raise ValueError(
                    f"class_weight[{label!r}] must be a finite number from 0 up; got {weight!r}."
                )
        given = {canonical(label): weight for label, weight in class_weight.items()}
        unknown = [label for label in given if label not in self._positions]
        # A fold may lack a rare class, so a spare key is a mistake only if some class goes without.
        if unknown and not given.keys() >= self._positions.keys():
            raise ValueError(
                f"class_weight has keys that are not in y: {listing(unknown)}. "
                f"The classes are {listing(self._positions)}."
            )
        return np.array([given.get(label, 1) for label in self._positions], dtype=np.float64)

    def locate(self, y: Any, name: str = "y") -> np.ndarray:
        """Each label's position in `classes`."""
        _, codes, values = _read_labels(target_array(y, name), name)
        if unknown := [value for value in values if value not in self._positions]:
            raise ValueError(
                f"{name} has labels that the training labels lack: {listing(unknown)}. The classes are "
                f"{listing(self._positions)}. Drop those rows, or fit on rows of every class."
            )
        return np.array([self._positions[value] for value in values])[codes]

    def for_offsets(
        self, y: Any, offsets: np.ndarray, weights: np.ndarray
    ) -> tuple[Target, float, np.ndarray]:
        if self.n_outputs != 2:
            return super().for_offsets(y, offsets, weights)
        return self, float(np.average(offsets, weights=weights)), np.array([-0.5, 0.5])

    def vote_scores(self, vote: Tensor) -> Tensor:
        return (vote.clamp(min=0) + 1e-3).log()

    def answers(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)

    def average(self, scores: Tensor) -> Tensor:
        """The mean of probabilities is too timid on clean tables, and that of logits too bold on noisy ones.

        So this is the point half way between.
        """
        logs = scores.log_softmax(-1)
        return ((logs.mean(0) + logs.logsumexp(0)) / 2).softmax(-1)

    def constant_scores(self, means: Tensor) -> Tensor:
        return means.clamp(min=1e-30).log()

    def effect_scores(self, effects: Tensor) -> Tensor:
        return torch.cat([-effects, effects], -1) / 2

    def shift(self, answers: Tensor, effects: Tensor) -> Tensor:
        scaled = answers.clamp(min=1e-20) * effects.clamp(-MAX_SCORE, MAX_SCORE).exp()
        return scaled / scaled.sum(-1, keepdim=True)

    def values_without(self, labels: Tensor, effects: Tensor, mean_value: Tensor) -> Tensor:
        """A class cannot be shifted, so it loses what the effect adds on average."""
        return labels - self.shift(mean_value, effects) + mean_value

    def errors(self, answers: Tensor, labels: Tensor) -> Tensor:
        return -(answers.clamp(min=1e-7).log() * labels).sum(-1)

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        return -(scores.log_softmax(-1) * labels).sum(-1)

    def random_labels(self, noise: Tensor) -> Tensor:
        return (noise == noise.amax(1, keepdim=True)).to(noise.dtype)

    def balance(self, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor | None]:
        def shortfall(totals: Tensor) -> Tensor:
            wanted = RARE_SHARE * totals.sum() / len(totals)
            return (wanted / totals).round().clamp(1, MAX_OVERSAMPLING).where(totals > 0, 1.0)

        counts = labels.nansum(0)
        by_count, by_weight = shortfall(counts), shortfall(weights @ labels.nan_to_num())
        limits = (counts / CLASS_ROWS).round().clamp(min=1)  # With a larger factor, few rows are memorised.
        factors = by_weight.minimum(by_count).minimum(limits)
        return (labels @ by_count).nan_to_num(1.0), factors if factors.max() > 1 else None

    def as_y(self, labels: Tensor) -> Tensor:
        return labels.argmax(-1)

    def for_scorer(self, scorer: Any, answers: np.ndarray, y: np.ndarray) -> tuple[Answered, Any] | None:
        # scikit-learn has no public way to ask what a scorer's metric takes, or has been given.
        metric, given = getattr(scorer, "_score_func", scorer), getattr(scorer, "_kwargs", {})
        codes = self.locate(y)
        takes_probabilities = "predict_proba" in np.ravel(getattr(scorer, "_response_method", ""))
        if takes_probabilities and len(set(codes)) < self.n_outputs:
            return None  # The metric would refuse probabilities of a class that these rows lack.
        # With codes for labels, the positive class is `classes_[1]`, unless the user has named another.
        names_classes = {"pos_label", "labels"} & given.keys() or not metric.__module__.startswith("sklearn.")
        needs_positive = "pos_label" in inspect.signature(metric).parameters and "pos_label" not in given
        classes = self.classes if names_classes and not needs_positive else np.arange(self.n_outputs)
        return Answered(self, self.decode(answers), classes), classes[codes]

    def with_tags(self, tags: Tags) -> Tags:
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def blend(self, each: Tensor, shares: Tensor, sharpness: Tensor | float, offsets: Tensor) -> Tensor:
        """Probabilities get a weighted geometric mean."""
        # Least squares gives an unlikely class a probability around 0, and cannot say how unlikely it is.
        # So below the floor, a kernel goes along with the network.
        own = each[0].clamp(min=1e-7)
        of_kernels = each[1:].maximum(own.clamp(max=KERNEL_FLOOR / self.n_outputs)).log() + offsets
        return (sharpness * (shares[0] * own.log() + (shares[1:] * of_kernels).sum(0))).softmax(-1)

    def surprise(self, answers: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        return shares @ self.errors(answers, labels)

    def hedged(self, answers: Tensor, n_rows: float) -> Tensor:
        """It is as if one more row, of an unknown class, had been seen."""
        return answers + (1 / answers.shape[-1] - answers) / (n_rows + 1)

    def to_onnx(self, outputs: Any, answers: str) -> None:
        graph = outputs.graph
        outputs.add_label(list(self.classes), graph.ArgMax(answers, axis=1))
        outputs.add("probabilities", graph.Div(answers, graph.ReduceSum(answers, [1])), [self.n_outputs])

    def get_state(self) -> dict[str, Any]:
        kind = self.classes.dtype.kind
        labels = list(self.classes) if kind in "mM" else self.classes.tolist()
        dtype = "T" if kind == "T" else self.classes.dtype.str  # Variable-width text has no such code.
        return {"classes": [pack_value(label) for label in labels], "dtype": dtype, "type": self.tag}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Classes":
        labels, dtype = restore(list[Hashable], state["classes"]), restore(str, state["dtype"])
        valid = re.fullmatch(r"T|\|O|[<|]([biufSU]\d{1,6}|[mM]8\[\w+\])", dtype)
        if not valid or not 0 < np.dtype(dtype).itemsize * len(labels) <= 2**28:
            raise ValueError(f"The saved classes are empty, too large or of an unknown dtype, {dtype!r:.40}.")
        try:
            encoder = cls(object_array(labels).astype(dtype))
        except OverflowError as error:
            raise ValueError(f"The saved classes do not fit their dtype, {dtype}.") from error
        if list(encoder._positions) != [canonical(label) for label in labels] or None in encoder._positions:
            raise ValueError(f"The saved classes repeat, or do not fit their dtype, {dtype}.")
        return encoder


def _question_classes(labels: list[Hashable]) -> None:
    texts = sorted(label for label in labels if isinstance(label, str))
    plain = [text.strip().casefold() if len(text.strip()) > 2 else text.strip() for text in texts]
    counts = Counter(plain)
    if alike := [text for text, spelling in zip(texts, plain, strict=True) if counts[spelling] > 1]:
        warn(f"y has classes that differ only in case or spaces: {listing(alike)}. Spell each in one way.")
    if gaps := [text for text in texts if text in ("nan", "NaN", "<NA>", "?", "N/A", "#N/A", "n/a")]:
        warn(f"y has {listing(gaps)}, which is read as a class. If it marks a gap, drop those rows.")


def _read_labels(labels: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray, list[Hashable]]:
    """The labels as a 1-D array, their codes, and the canonical value of each code."""
    if labels.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} should be a 1d array with one label for each row; got shape {labels.shape}. "
            "Give it in the form that fit had."
        )
    labels = labels.ravel()
    codes, values = factorize(labels)
    refuse_missing(codes < 0, name)
    if any(isinstance(value, float) and math.isinf(value) for value in values):
        raise ValueError(f"Input {name} contains infinity, which is no class label. Drop those rows.")
    return labels, codes, values
