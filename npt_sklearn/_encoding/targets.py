"""Regression targets, to the scale that the network learns and back."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._frozen import SIGN_MARGIN
from .._losses import SQUARED_ERROR, Loss
from .._saved import saved
from .._warnings import warn
from .arrays import NEGLIGIBLE, refuse_missing, target_array
from .parsing import read_value
from .scaling import binary_exponent
from .values import as_text, factorize

NARROW = 0.1  # a target is narrow if its standard deviation is under this share of its mean


@saved
@dataclass(frozen=True, eq=False)
class TargetScaler:
    """One or several numeric targets <-> scaled targets: z-scores or, with a log link, multiples of the mean.

    The moments are in units of 2 ** exponent.
    """

    exponents: np.ndarray  # (targets,)
    moments: np.ndarray  # (2, targets): the centre, and the scale, which is 0 for a constant
    flat: bool  # whether y was 1-D
    loss: Loss
    extremes: np.ndarray  # (2, targets): the least and the greatest target. No answer has another sign

    tag = "numbers"

    def __post_init__(self) -> None:
        if self.exponents.dtype.kind != "i" or self.moments.shape != (2, len(self.exponents)):
            raise ValueError("The saved statistics of the targets are not valid.")

    @classmethod
    def fit(cls, y: Any, weights: np.ndarray | None = None, loss: Loss = SQUARED_ERROR) -> "TargetScaler":
        array = target_array(y, "y")
        targets = np.ascontiguousarray(_read_targets(array, "y").T)
        loss.check_targets(targets.T, "y")
        weights = np.ones(len(array)) if weights is None else weights / weights.max()
        exponents = np.array([binary_exponent(target) for target in targets], dtype=np.int32)
        scaled = np.ldexp(targets, -exponents[:, None])
        means, deviations = target_moments(scaled, weights, SQUARED_ERROR)
        are_narrow = loss.has_log_link & (deviations < NARROW * means)
        if are_narrow.any() and not are_narrow.all():
            warn(
                f"Column {are_narrow.argmax()} of y varies too little, relative to its mean, for a log link. "
                f"So all targets are learnt by squared error, and not by {loss.name!r}. Fit that one apart."
            )
        moments = target_moments(scaled, weights, SQUARED_ERROR if are_narrow.any() else loss)
        return cls(exponents, moments, array.ndim == 1, loss, np.stack([targets.min(1), targets.max(1)]))

    @property
    def training_loss(self) -> Loss:
        """Narrow targets are centred, and learnt by squared error in place of a loss with a log link.

        On them every such loss comes to the same, and multiples of the mean would differ too little to learn.
        """
        return SQUARED_ERROR if self.loss.has_log_link and self.moments[0].any() else self.loss

    def with_range_of(self, y: Any, name: str = "y") -> "TargetScaler":
        self.transform(y, name)  # which checks it
        targets = np.concatenate([_read_targets(target_array(y, name), name), self.extremes])
        return replace(self, extremes=np.stack([targets.min(0), targets.max(0)]))

    @property
    def n_outputs(self) -> int:
        return len(self.exponents)

    def transform(self, y: Any, name: str = "y") -> np.ndarray:
        """float32 (rows, targets)."""
        targets = _read_targets(target_array(y, name), name)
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
        y = np.ldexp(z * sd + mean, self.exponents).clip(*self._bounds)
        return y[..., 0] if self.flat else np.moveaxis(y, -1, 1)

    def to_onnx(self, graph: Any, z: str) -> str:
        """As `inverse`, with the targets on the last axis."""
        mean, sd = self.moments
        return graph.clip(graph.ldexp(graph.Add(graph.Mul(z, sd), mean), self.exponents), *self._bounds)

    @property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        least, greatest = self.extremes
        low = np.where(least >= 0, SIGN_MARGIN * least, -np.inf)
        return low, np.where(greatest <= 0, SIGN_MARGIN * greatest, np.inf)


def target_moments(targets: np.ndarray, weights: np.ndarray, loss: Loss) -> np.ndarray:
    """(targets, rows) -> (2, targets): the centre and the scale that suit the loss."""
    return np.stack([_moments(target, weights, loss) for target in targets], 1)


def _moments(target: np.ndarray, weights: np.ndarray, loss: Loss) -> np.ndarray:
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
        deviations = np.abs(target - median)
        # Where nearly all targets are equal but for rounding, the rest set the scale. A few outliers do not.
        are_equal = high - low <= NEGLIGIBLE * np.sort(deviations)[-math.isqrt(len(target))]
        return np.array([median, shares @ deviations if are_equal else (high - low) / 2.56])
    return np.array([mean, np.sqrt(shares @ (target - mean) ** 2)])


def _read_targets(array: np.ndarray, name: str) -> np.ndarray:
    """Finite float64 (rows, targets)."""
    if array.dtype.kind in "biuf":
        targets = array.astype(np.float64)
    else:
        codes, values = factorize(array.ravel())
        targets = np.array([*(_read_target(value, name) for value in values), np.nan])[codes]
    targets = targets.reshape(len(array), -1)
    refuse_missing(np.isnan(targets.max(axis=1)), name)
    if np.isinf(targets).any():
        raise ValueError(f"Input {name} contains infinity or a value too large for float64. Drop those rows.")
    return targets


def _read_target(value: Hashable, name: str) -> float:
    parsed = read_value(value) if as_text(value) != "" else ("gap", math.nan)
    if parsed is None or parsed[0] not in ("number", "gap"):
        raise ValueError(
            f"{name} must hold numbers, but contains {value!r:.80}. Convert it to numbers, or use "
            "NPTClassifier to predict classes."
        )
    return parsed[1]
