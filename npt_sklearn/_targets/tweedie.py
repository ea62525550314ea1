"""Counts and amounts, learnt through a log link by a Tweedie deviance, such as Poisson's or gamma's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from torch import Tensor

from .._frozen import MAX_SCORE, VOTE_FLOOR
from .._saved import saved
from .._warnings import warn
from .numbers import Numbers
from .target import Target

NARROW = 0.1  # A target is narrow if its standard deviation is under this share of its mean.
MIN_EVEN_SHARE = 0.03  # Kernels need labels whose total is spread as if over this share of the rows.


@saved
class NarrowTweedie(Numbers):
    """Targets of a log link that vary little beside their mean. They are learnt by squared error.

    On them every such loss comes to the same, and multiples of the mean would differ too little to learn.
    """

    tag = "narrow tweedie"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.parameter <= 2:
            raise ValueError(f"A Tweedie power of {self.parameter} is not valid.")

    def check(self, targets: np.ndarray, name: str) -> None:
        if (outside := (targets <= 0 if self.parameter == 2 else targets < 0).any(1)).any():
            row = outside.argmax()
            domain = "above 0" if self.parameter == 2 else "of 0 or more"
            other = "'squared_error'" if targets.min() < 0 else "'tweedie', with a tweedie_power under 2"
            raise ValueError(
                f"loss={self.loss!r} needs targets {domain}, but {name} has {targets[row].min():g} in row "
                f"{row}, and such values in {outside.sum()} row(s). Correct them, or use loss={other}."
            )

    def for_offsets(
        self, y: Any, offsets: np.ndarray, weights: np.ndarray
    ) -> tuple[Target, float, np.ndarray]:
        """An offset is added to the log, so the link stays, however narrow the targets are."""
        target = Tweedie(**vars(self))._unbounded(least=0)
        moments = target.moments_of(np.ldexp(self.read(y), -self.exponents), weights)
        centre = float(logsumexp(offsets, b=weights / weights.sum()))
        return replace(target, moments=moments), centre, np.ones(self.n_outputs)


@saved
class Tweedie(NarrowTweedie):
    """Its labels are multiples of the mean target. The variance is the mean to the power `parameter`."""

    tag, link, is_least_squares, balances = "tweedie", "log", False, True

    @staticmethod
    def parameter_in(params: Mapping[str, Any]) -> float:
        return {"poisson": 1.0, "gamma": 2.0}.get(params["loss"], float(params["tweedie_power"]))

    @classmethod
    def fit(
        cls, y: Any, weights: np.ndarray | None = None, loss: str = "poisson", parameter: float = 1.0
    ) -> Numbers:
        centred = NarrowTweedie.fit(y, weights, loss, parameter)
        means, deviations = centred.moments
        are_narrow = deviations < NARROW * means
        if are_narrow.any() and not are_narrow.all():
            warn(
                f"Column {are_narrow.argmax()} of y varies too little, relative to its mean, for a log link. "
                f"So all targets are learnt by squared error, and not by {loss!r}. Fit that one apart."
            )
        return centred if are_narrow.any() else super().fit(y, weights, loss, parameter)

    def _moments(self, target: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        if not target.any():
            raise ValueError(f"y is 0 in every row, so loss={self.loss!r} has no rate to learn.")
        return 0.0, float(shares @ target)

    def relative(self) -> Numbers:
        """A distance from a baseline, in units of the series' own deviation, needs no link."""
        return NarrowTweedie(**vars(self)).relative()

    def precision(self, offsets: Tensor) -> Tensor:
        return self.answers(offsets[..., 0]) ** (2 - self.parameter)

    def cell_values(self, values: Tensor) -> Tensor:
        return values.asinh()

    def read_vote(self, vote: Tensor) -> Tensor:
        """Labels are multiples of their mean, so this log is 0 at the mean."""
        return (VOTE_FLOOR + (1 - VOTE_FLOOR) * vote.clamp(min=0)).log()

    def answers(self, scores: Tensor) -> Tensor:
        return scores.clamp(-MAX_SCORE, MAX_SCORE).exp()

    def spread(self, answers: Tensor) -> Tensor:
        return answers.clamp(min=1e-12) ** (self.parameter / 2)

    def shift(self, answers: Tensor, effects: Tensor) -> Tensor:
        return answers.clamp(min=0) * self.answers(effects)

    def linear_effects(
        self, design: Any, labels: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A Poisson regression. scikit-learn's would warn if it stopped early, and rough effects will do."""
        shares, penalty = weights / weights.sum(), 0.1 / len(labels)

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            effects = parameters[1:]
            scores = (parameters[0] + design @ effects).clip(-MAX_SCORE, MAX_SCORE)
            loss = shares @ (np.exp(scores) - labels * scores) + penalty * effects @ effects / 2
            misses = shares * (np.exp(scores) - labels)
            return loss, np.append(misses.sum(), design.T @ misses + penalty * effects)

        start, options = np.zeros(1 + design.shape[1]), {"maxiter": 300, "gtol": 1e-6, "ftol": 1e-14}
        return labels, minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, options=options).x[1:]

    def linked(self, means: np.ndarray) -> np.ndarray:
        return np.log(means.clip(1e-3 * means.mean() + 1e-30))

    def errors(self, answers: Tensor, labels: Tensor) -> Tensor:
        p, mean = self.parameter, answers.clamp(min=1e-15)
        if p == 1:
            halves = labels.xlogy(labels) - labels * mean.log() - labels + mean
        elif p == 2:
            halves = mean.log() - labels.clamp(min=1e-30).log() + labels / mean - 1
        else:
            halves = labels ** (2 - p) / ((1 - p) * (2 - p)) - labels * mean ** (1 - p) / (1 - p)
            halves = halves + mean ** (2 - p) / (2 - p)
        return 2 * halves.mean(-1)

    def random_labels(self, noise: Tensor) -> Tensor:
        return noise.abs()

    def blend(self, each: Tensor, shares: Tensor, sharpness: Tensor | float, offsets: Tensor) -> Tensor:
        return (shares * each.clamp(min=0)).sum(0)

    def suits_kernels(self, labels: Tensor, weights: Tensor) -> bool:
        """Around each of a few large labels among zeros, a kernel would only draw a bump."""
        totals = labels.sum(1) * weights
        return bool(totals.sum().square() > MIN_EVEN_SHARE * len(totals) * totals.square().sum())
