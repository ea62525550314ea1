"""Class labels, to one-hot rows and back."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from .._packing import pack_value
from .._saved import restore, saved
from .._warnings import warn
from .arrays import refuse_missing, target_array
from .values import as_text, canonical, factorize, listing, object_array, sort_key


@saved
class ClassEncoder:
    """Labels of any type <-> one-hot rows, in the order of `classes`."""

    tag = "classes"

    def __init__(self, classes: np.ndarray) -> None:
        self.classes, self.n_outputs = classes, len(classes)
        self._positions = {canonical(label): i for i, label in enumerate(classes)}

    @classmethod
    def fit(cls, y: Any) -> "ClassEncoder":
        labels = target_array(y, "y")
        if labels.shape[1:] == (1,):
            column_or_1d(np.empty(labels.shape), warn=True)  # for scikit-learn's own warning
        labels, codes, values = _read_labels(labels, "y")
        refuse_missing(np.array([as_text(value) == "" for value in values])[codes], "y")
        _question_classes(values)
        fractions = [value for value in values if isinstance(value, float)]  # whole floats have become ints
        declared = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        if fractions and not declared and all(isinstance(value, int | float) for value in values):
            raise ValueError(
                f"Unknown label type: continuous. y has values such as {listing(fractions, 3)}. Use "
                "NPTRegressor to predict a number or, if these really are classes, pass y.astype(str)."
            )
        first_rows = np.unique(codes, return_index=True)[1]
        return cls(labels[first_rows[sorted(range(len(values)), key=lambda i: sort_key(values[i]))]])

    def transform(self, y: Any, name: str = "y") -> np.ndarray:
        """float32 (rows, classes)."""
        positions = self.locate(y, name)
        one_hot = np.zeros((len(positions), self.n_outputs), dtype=np.float32)
        one_hot[np.arange(len(positions)), positions] = 1
        return one_hot

    def weights(self, y: Any, class_weight: Any, sample_weight: np.ndarray | None = None) -> np.ndarray:
        """float64 (classes,): the weight of each."""
        totals = np.bincount(self.locate(y), sample_weight, self.n_outputs)
        if isinstance(class_weight, str) and class_weight == "balanced":
            return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, totals.mean())
        weights = self._class_weights(class_weight)
        if not weights @ totals:
            raise ValueError("class_weight is zero for every class in y. At least one must be positive.")
        return weights

    def _class_weights(self, class_weight: Mapping[Any, Any]) -> np.ndarray:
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

    def get_state(self) -> dict[str, Any]:
        kind = self.classes.dtype.kind
        labels = list(self.classes) if kind in "mM" else self.classes.tolist()
        dtype = "T" if kind == "T" else self.classes.dtype.str  # NumPy's variable-width text has no such code
        return {"classes": [pack_value(label) for label in labels], "dtype": dtype, "type": self.tag}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "ClassEncoder":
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
            f"{name} should be a 1d array with one label for each row; got shape {labels.shape}. Turn "
            "one-hot rows into labels with argmax, or use MultiOutputClassifier for several labels."
        )
    labels = labels.ravel()
    codes, values = factorize(labels)
    refuse_missing(codes < 0, name)
    if any(isinstance(value, float) and math.isinf(value) for value in values):
        raise ValueError(f"Input {name} contains infinity, which is no class label. Drop those rows.")
    return labels, codes, values
