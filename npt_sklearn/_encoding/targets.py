"""Class labels and regression targets, to the arrays that the network learns and back."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from .._losses import SQUARED_ERROR, Loss
from .._warnings import warn
from .arrays import as_array
from .parsing import read_value
from .scaling import binary_exponent
from .states import saved, saved_array, saved_values
from .tagging import pack_value
from .values import as_text, canonical, factorize, listing, object_array, sort_key

SIGN_MARGIN = 1e-3  # of the target nearest to 0: an answer comes no nearer


class ClassEncoder:
    """Labels of any type <-> one-hot rows, in the order of `classes`."""

    def __init__(self, classes: np.ndarray) -> None:
        self.classes, self.n_outputs = classes, len(classes)
        self._positions = {canonical(label): i for i, label in enumerate(classes)}

    @classmethod
    def fit(cls, y: Any) -> "ClassEncoder":
        labels = _target_array(y, "y")
        if labels.shape[1:] == (1,):
            column_or_1d(np.empty(labels.shape), warn=True)  # for scikit-learn's own warning
        labels, codes, values = _read_labels(labels, "y")
        _refuse_missing(np.array([as_text(value) == "" for value in values])[codes], "y")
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
        if class_weight is None:
            return np.ones(self.n_outputs)
        if isinstance(class_weight, str) and class_weight == "balanced":
            return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, totals.mean())
        if not isinstance(class_weight, Mapping):
            raise ValueError(
                f"class_weight must be None, 'balanced' or a dict from label to weight; got {class_weight!r}."
            )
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
        _, codes, values = _read_labels(_target_array(y, name), name)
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
        return {"classes": [pack_value(label) for label in labels], "dtype": dtype}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "ClassEncoder":
        labels, dtype = saved_values(state, "classes"), saved(state, "dtype", str)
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


@dataclass(frozen=True, eq=False)
class TargetScaler:
    """One or several numeric targets <-> z-scores. The moments are in units of 2 ** exponent."""

    exponents: np.ndarray  # (targets,)
    moments: np.ndarray  # (2, targets): the centre, and the scale, which is 0 for a constant
    flat: bool  # whether y was 1-D
    loss: Loss
    extremes: np.ndarray  # (2, targets): the least and the greatest target. No answer has another sign

    @classmethod
    def fit(cls, y: Any, weights: np.ndarray | None = None, loss: Loss = SQUARED_ERROR) -> "TargetScaler":
        array = _target_array(y, "y")
        targets = np.ascontiguousarray(_read_targets(array, "y").T)
        loss.check_targets(targets.T, "y")
        weights = np.ones(len(array)) if weights is None else weights / weights.max()
        exponents = np.array([binary_exponent(target) for target in targets], dtype=np.int32)
        moments = [_moments(target, weights, loss) for target in np.ldexp(targets, -exponents[:, None])]
        extremes = np.stack([targets.min(1), targets.max(1)])
        return cls(exponents, np.stack(moments, 1), array.ndim == 1, loss, extremes)

    def having_met(self, y: Any) -> "TargetScaler":
        self.transform(y)  # which checks it
        targets = np.concatenate([_read_targets(_target_array(y, "y"), "y"), self.extremes])
        return replace(self, extremes=np.stack([targets.min(0), targets.max(0)]))

    @property
    def n_outputs(self) -> int:
        return len(self.exponents)

    def transform(self, y: Any, name: str = "y") -> np.ndarray:
        """float32 (rows, targets)."""
        targets = _read_targets(_target_array(y, name), name)
        if targets.shape[1] != self.n_outputs:
            raise ValueError(f"{name} has {targets.shape[1]} target(s), but fit had {self.n_outputs}.")
        self.loss.check_targets(targets, name)
        mean, sd = self.moments
        with np.errstate(over="ignore"):
            z = ((np.ldexp(targets, -self.exponents) - mean) / np.where(sd > 0, sd, 1)).astype(np.float32)
        if np.isinf(z).any():
            raise ValueError(f"{name} has values too far from the training targets. Check its units.")
        return z

    def inverse(self, z: np.ndarray) -> np.ndarray:
        """(rows, targets) or (rows, targets, quantiles) -> float64, with no targets axis if y had none."""
        z = np.moveaxis(np.asarray(z, dtype=np.float64), 1, -1)
        mean, sd = self.moments
        least, greatest = self.extremes
        low = np.where(least >= 0, SIGN_MARGIN * least, -np.inf)
        high = np.where(greatest <= 0, SIGN_MARGIN * greatest, np.inf)
        y = np.ldexp(z * sd + mean, self.exponents).clip(low, high)
        return y[..., 0] if self.flat else np.moveaxis(y, -1, 1)

    def get_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "TargetScaler":
        n_targets, flat = saved(state, "exponents", np.ndarray).size, saved(state, "flat", bool)
        exponents = saved_array(state, "exponents", np.int32, (n_targets,))
        moments = saved_array(state, "moments", np.float64, (2, n_targets))
        if not n_targets or (flat and n_targets > 1) or (moments[1] < 0).any():
            raise ValueError("The saved statistics of the targets are not valid.")
        extremes = saved_array(state, "extremes", np.float64, (2, n_targets))
        return cls(exponents, moments, flat, Loss(**saved(state, "loss", dict)), extremes)


def _moments(target: np.ndarray, weights: np.ndarray, loss: Loss) -> np.ndarray:
    """The centre and the scale that suit the loss."""
    order = np.lexsort((weights, target))  # sorted, so that sums do not depend on the row order
    target, shares = target[order], weights[order] / weights[order].sum()
    mean = shares @ target
    if loss.has_log_link:
        if mean == 0:
            raise ValueError(f"y is 0 in every row, so loss={loss.name!r} has no rate to learn.")
        return np.array([0.0, mean])
    if target[0] == target[-1]:  # the mean of equal values need not equal them
        return np.array([target[0], 0.0])
    if loss.is_robust:
        low, median, high = target[np.searchsorted(shares.cumsum(), [0.1, 0.5, 0.9])]
        return np.array([median, (high - low) / 2.56 or shares @ np.abs(target - median)])
    return np.array([mean, np.sqrt(shares @ (target - mean) ** 2)])


def _target_array(y: Any, name: str) -> np.ndarray:
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    array = as_array(y, name)
    if array.size == 0 or array.ndim > 2:
        raise ValueError(
            f"{name} must have a value, or a row of values, for each row; got shape {array.shape}."
        )
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in {name}.")
    return array


def _refuse_missing(missing: np.ndarray, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"Input {name} contains NaN, None or blank text in {missing.sum()} row(s), first in row "
            f"{missing.argmax()}. Drop the rows that have no label, or pass their features to fit as "
            "X_unlabeled."
        )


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
    _refuse_missing(codes < 0, name)
    if any(isinstance(value, float) and math.isinf(value) for value in values):
        raise ValueError(f"Input {name} contains infinity, which is no class label. Drop those rows.")
    return labels, codes, values


def _read_targets(array: np.ndarray, name: str) -> np.ndarray:
    """Finite float64 (rows, targets)."""
    if array.dtype.kind in "biuf":
        targets = array.astype(np.float64)
    else:
        codes, values = factorize(array.ravel())
        targets = np.array([*(_read_target(value, name) for value in values), np.nan])[codes]
    targets = targets.reshape(len(array), -1)
    _refuse_missing(np.isnan(targets.max(axis=1)), name)
    if np.isinf(targets).any():
        raise ValueError(f"Input {name} contains infinity or a value too large for float64. Drop those rows.")
    return targets


def _read_target(value: Hashable, name: str) -> float:
    reading = read_value(value) if as_text(value) != "" else ("gap", math.nan)
    if reading is None or reading[0] not in ("number", "gap"):
        raise ValueError(
            f"{name} must hold numbers, but contains {value!r:.80}. Convert it to numbers, or use "
            "NPTClassifier to predict classes."
        )
    return reading[1]
