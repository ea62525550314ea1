"""Numbers that are learnt by absolute error, so that the answer is their median."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from .._encoding.arrays import NEGLIGIBLE
from .._frozen import ROBUST_LIMIT
from .._saved import saved
from .numbers import Numbers


@saved
class Median(Numbers):
    tag, is_least_squares = "median", False

    def _moments(self, target: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        low, median, high = target[np.searchsorted(shares.cumsum(), [0.1, 0.5, 0.9])]
        deviations = np.abs(target - median)
        # Where nearly all targets are equal but for rounding, the rest set the scale. A few outliers do not.
        are_equal = high - low <= NEGLIGIBLE * np.sort(deviations)[-math.isqrt(len(target))]
        return median, shares @ deviations if are_equal else (high - low) / 2.56

    def values(self, labels: Any) -> Any:
        """An outlier must not drag a median along."""
        return labels.clip(-ROBUST_LIMIT, ROBUST_LIMIT)

    def linear_effects(
        self, design: Any, labels: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return super().linear_effects(design, labels.clip(*np.quantile(labels, [0.02, 0.98])), weights)

    def errors(self, answers: Tensor, labels: Tensor) -> Tensor:
        return (answers - labels).abs().mean(-1)
