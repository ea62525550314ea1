"""A regressor's loss, and what follows from it for its targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._frozen import ROBUST_LIMIT
from ._saved import saved

LOSSES = ("squared_error", "absolute_error", "poisson", "gamma", "tweedie")


@saved
@dataclass(frozen=True)
class Loss:
    """With a log link, labels are multiples of the mean target. Otherwise they are z-scores."""

    name: str = "squared_error"
    power: float = 0.0  # of the Tweedie family, in which the variance is the mean to this power

    def __post_init__(self) -> None:
        if self.name not in LOSSES or not (1 <= self.power <= 2 if self.has_log_link else self.power == 0):
            raise ValueError(f"{self} is not valid.")

    @classmethod
    def named(cls, name: str, tweedie_power: float) -> "Loss":
        return cls(name, {"poisson": 1.0, "gamma": 2.0, "tweedie": float(tweedie_power)}.get(name, 0.0))

    @property
    def has_log_link(self) -> bool:
        return self.name in ("poisson", "gamma", "tweedie")

    @property
    def is_robust(self) -> bool:
        return self.name == "absolute_error"

    def clip_outliers(self, labels: Any) -> Any:
        """An array or tensor of labels, as other rows read them. An outlier must not drag a median along."""
        return labels.clip(-ROBUST_LIMIT, ROBUST_LIMIT) if self.is_robust else labels

    def errors(self, predicted: Any, labels: Any) -> Any:
        """Of tensors, as a mean over the last axis, the targets. With a log link, the Tweedie deviance."""
        if not self.has_log_link:
            errors = predicted - labels
            return (errors.abs() if self.is_robust else errors.square()).mean(-1)
        p, mean = self.power, predicted.clamp(min=1e-15)
        if p == 1:
            halves = labels.xlogy(labels) - labels * mean.log() - labels + mean
        elif p == 2:
            halves = mean.log() - labels.clamp(min=1e-30).log() + labels / mean - 1
        else:
            halves = labels ** (2 - p) / ((1 - p) * (2 - p)) - labels * mean ** (1 - p) / (1 - p)
            halves = halves + mean ** (2 - p) / (2 - p)
        return 2 * halves.mean(-1)

    def check_targets(self, targets: np.ndarray, name: str) -> None:
        outside = (targets <= 0 if self.power == 2 else targets < 0).any(1)
        if self.has_log_link and outside.any():
            row = outside.argmax()
            domain = "above 0" if self.power == 2 else "of 0 or more"
            other = "'squared_error'" if targets.min() < 0 else "'tweedie', with a tweedie_power under 2"
            raise ValueError(
                f"loss={self.name!r} needs targets {domain}, but {name} has {targets[row].min():g} in row "
                f"{row}, and such values in {outside.sum()} row(s). Correct them, or use loss={other}."
            )


SQUARED_ERROR = Loss()
