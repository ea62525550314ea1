"""Numbers that are learnt by the pinball loss, so that the answer is one of their quantiles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from .._saved import saved
from .median import Median


@saved
class Quantile(Median):
    """Its `parameter` is the share of the labels that should lie under their answers."""

    tag, is_off_centre = "quantile", True

    @staticmethod
    def parameter_in(params: Mapping[str, Any]) -> float:
        if params["quantile"] is None:
            raise ValueError("loss='quantile' needs quantile, a number between 0 and 1, such as 0.9.")
        return float(params["quantile"])

    def _moments(self, target: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        centre = target[min(int(np.searchsorted(shares.cumsum(), self.parameter)), len(target) - 1)]
        return centre, super()._moments(target, shares)[1]

    def values(self, labels: Any) -> Any:
        """The tails are not clipped as early as a median's, since the answer may lie in one."""
        return labels.clip(-10, 10)

    def errors(self, answers: Tensor, labels: Tensor) -> Tensor:
        misses = labels - answers
        return 2 * (misses * (self.parameter - (misses < 0).to(misses.dtype))).mean(-1)

    def blend(self, each: Tensor, shares: Tensor, sharpness: Tensor | float, offsets: Tensor) -> Tensor:
        """A kernel gives a mean, which lies some way from the quantile."""
        return super().blend(each, shares, sharpness, offsets) + offsets
