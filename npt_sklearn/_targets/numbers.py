"""One or several numbers for each row, learnt by squared error. The other losses are subclasses."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from torch import Tensor

from .._encoding.arrays import refuse_missing, target_array
from .._encoding.parsing import read_value
from .._encoding.scaling import binary_exponent
from .._encoding.values import as_text, factorize
from .._frozen import SIGN_MARGIN
from .._saved import saved
from .target import Answered, Target

PILE_SHARE, PILE_ROWS = 0.02, 5  # Labels pile up on a value if they are both this share and this many.


@saved
@dataclass(frozen=True, eq=False)
class Numbers(Target):
    """Its labels are the numbers, less a centre and over a scale. Both are in units of 2 ** exponent."""

    loss: str  # The name that the user gave.
    parameter: float  # That of the loss, such as Tweedie's power, or 0 if it has none.
    flat: bool  # Whether y had one dimension.
    exponents: np.ndarray  # (targets,)
    moments: np.ndarray  # (2, targets): the centre, and the scale, which is 0 for a constant.
    extremes: np.ndarray  # (2, targets): the least and the greatest target. No answer has another sign.
    piles: np.ndarray  # (2, targets): whether many labels lie on each extreme, which then bounds the answers.
    is_count: bool  # Whether the labels are counts, whose quantiles are whole numbers.

    tag, is_least_squares, onnx_outputs = "numbers", True, ("prediction", "quantiles")

    def __post_init__(self) -> None:
        if self.exponents.dtype.kind != "i" or self.moments.shape != (2, len(self.exponents)):
            raise ValueError("The saved statistics of the targets are not valid.")

    @staticmethod
    def parameter_in(params: Mapping[str, Any]) -> float:
        """The loss's parameter, from those of the estimator."""
        return 0.0

    @classmethod
    def fit(
        cls, y: Any, weights: np.ndarray | None = None, loss: str = "squared_error", parameter: float = 0.0
    ) -> "Numbers":
        array = target_array(y, "y")
        targets = _read_targets(array, "y")
        exponents = np.array([binary_exponent(target) for target in targets.T], dtype=np.int32)
        extremes = np.stack([targets.min(0), targets.max(0)])
        piles = (targets == extremes[:, None]).sum(1) >= max(PILE_SHARE * len(targets), PILE_ROWS)
        is_count = loss == "poisson" and bool((targets % 1 == 0).all())
        flat, no_moments = array.ndim == 1, np.zeros_like(extremes)
        unscaled = cls(loss, parameter, flat, exponents, no_moments, extremes, piles, is_count)
        unscaled.check(targets, "y")
        weights = np.ones(len(array)) if weights is None else weights / weights.max()
        return replace(unscaled, moments=unscaled.moments_of(np.ldexp(targets, -exponents), weights))

    def check(self, targets: np.ndarray, name: str) -> None:
        """Refuse targets that lie outside the loss's domain."""

    def moments_of(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The centre and the scale, (2, targets), that suit these targets, (rows, targets)."""
        moments = []
        for target in targets.T:
            order = np.lexsort((weights, target))  # Sorted sums do not depend on the order of the rows.
            moments.append(self._moments(target[order], weights[order] / weights[order].sum()))
        return np.stack(moments, 1)

    def _moments(self, target: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        """`target` is sorted."""
        if target[0] == target[-1]:  # The mean of equal values need not equal them.
            return target[0], 0.0
        mean = shares @ target
        return mean, np.sqrt(shares @ (target - mean) ** 2)

    @property
    def n_outputs(self) -> int:
        return len(self.exponents)

    @property
    def n_distributions(self) -> int:
        return self.n_outputs

    def read(self, y: Any, name: str = "y") -> np.ndarray:
        """The targets in the user's units, as float64 of shape (rows, targets)."""
        targets = _read_targets(target_array(y, name), name)
        if targets.shape[1] != self.n_outputs:
            raise ValueError(f"{name} has {targets.shape[1]} target(s), but fit had {self.n_outputs}.")
        self.check(targets, name)
        return targets

    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        targets, (centre, scale) = self.read(y, name), self.moments
        with np.errstate(over="ignore"):
            labels = (np.ldexp(targets, -self.exponents) - centre) / np.where(scale > 0, scale, 1)
            labels = labels.astype(np.float32)
        if np.isinf(labels).any():
            raise ValueError(f"{name} has values too far from the training targets. Check its units.")
        return labels

    def decode(self, answers: np.ndarray) -> np.ndarray:
        """`answers` may have one more last axis, of quantiles. The axis of targets goes if y had none."""
        answers, (centre, scale) = np.moveaxis(np.asarray(answers, dtype=np.float64), 1, -1), self.moments
        y = np.ldexp(answers * scale + centre, self.exponents).clip(*self._bounds)
        return y[..., 0] if self.flat else np.moveaxis(y, -1, 1)

    def admitting(self, y: Any, name: str = "y") -> Self:
        self.encode(y, name)  # This checks it.
        targets = np.concatenate([self.read(y, name), self.extremes])
        return replace(self, extremes=np.stack([targets.min(0), targets.max(0)]))

    def for_offsets(
        self, y: Any, offsets: np.ndarray, weights: np.ndarray
    ) -> tuple[Target, float, np.ndarray]:
        """The scale is that of what the offsets leave."""
        centre = float(np.average(offsets, weights=weights))
        left = self.read(y) - (offsets - centre)[:, None]
        moments = self.moments_of(np.ldexp(left, -self.exponents), weights)
        moments[1] = np.where(moments[1] > 0, moments[1], 1)
        target = replace(self._unbounded(least=-1), moments=moments)
        return target, centre, 1 / np.ldexp(moments[1], self.exponents)

    def _unbounded(self, least: float) -> Self:
        """No bound may stop an answer from following its offset. `least` has the sign that it may take."""
        extremes = np.stack([np.minimum(self.extremes[0], least), np.maximum(self.extremes[1], 1)])
        return replace(self, extremes=extremes, piles=np.zeros_like(self.piles))

    def in_time_order(self, y: Any) -> Self:
        """A value that was only reached lately is a record, which may be broken, and no bound."""
        earlier = self.read(y)[: len(y) // 2 + 1]
        return replace(self, piles=self.piles & (earlier == self.extremes[:, None]).any(1))

    def tracked(self, y: Any) -> np.ndarray:
        return np.ldexp(self.read(y), -self.exponents)

    def relative(self) -> "Numbers":
        """The baseline is in the units of `tracked`, so nothing is left to centre or to scale."""
        return replace(self, moments=np.tile([[0.0], [1.0]], self.n_outputs))

    def best_constant(self, labels: Tensor, weights: np.ndarray) -> np.ndarray:
        return self.moments_of(labels.double().numpy(), weights)[0]

    @property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        least, greatest = self.extremes
        low = np.where(least >= 0, SIGN_MARGIN * least, -np.inf)
        high = np.where(greatest <= 0, SIGN_MARGIN * greatest, np.inf)
        return np.where(self.piles[0], least, low), np.where(self.piles[1], greatest, high)

    def linear_effects(
        self, design: Any, labels: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One target's labels as a linear model takes them, and that model's coefficients before the link."""
        from sklearn.linear_model import Ridge

        return labels, Ridge(0.1, solver="lsqr", tol=1e-6).fit(design, labels, weights).coef_

    def linked(self, means: np.ndarray) -> np.ndarray:
        """Means of the labels, on the scale of the link."""
        return means

    def errors(self, answers: Tensor, labels: Tensor) -> Tensor:
        return (answers - labels).square().mean(-1)

    def for_scorer(self, scorer: Any, answers: np.ndarray, y: np.ndarray) -> tuple[Answered, Any] | None:
        numbers = self.decode(answers)
        numbers[numbers == 0] = 1e-100  # A deviance would refuse an answer that was clipped at 0.
        return Answered(self, numbers), self.read(y).reshape(numbers.shape)

    def to_onnx(self, outputs: Any, answers: str) -> None:
        outputs.add("prediction", self.decode_in_onnx(outputs.graph, answers), [self.n_outputs])

    def decode_in_onnx(self, graph: Any, answers: str) -> str:
        """As `decode`, with the targets on the last axis."""
        centre, scale = self.moments
        numbers = graph.ldexp(graph.Add(graph.Mul(answers, scale), centre), self.exponents)
        return graph.clip(numbers, *self._bounds)


def _read_targets(array: np.ndarray, name: str) -> np.ndarray:
    """The result is finite float64, of shape (rows, targets)."""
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
