"""How far a fit has come, by steps or by the clock, and all that follows from it."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from .._settings import Settings

MIN_EPOCH_STEPS = 10  # the learning rate warms up over the first such epoch
SIDE_TASK_PERIOD = 4  # the quantile and feature losses are slow, so only one step in this many has them
GROWTH = 1.5  # of the steps from one validation to the next, and of a schedule that is extended
MIN_GAIN = 0.25  # it is extended if the validation loss has fallen by this share in the last two epochs
NOISE_FREE = 0.01  # or if it is under this. In such a table, the finer effects often follow a plateau
STRENGTHS = (0.05, 3.0)  # the bounds on the factor of dropout. Under the first, it counts as 0
MASKED_SHARE = 0.6  # of the schedule. The rest hides no features, as a prediction hides none


class Rates(NamedTuple):
    """How much one step is regularised."""

    p_feature: float
    dropout_scale: float = 1.0
    feature_weight: float = 0.0  # λ
    decay_scale: float = 1.0


class Schedule:
    """Progress from 0 to 1, at the pace of the steps or of the clock, whichever is ahead.

    An epoch is a run of steps followed by one validation. Early epochs are short, because small noisy
    tables reach their best loss early.
    """

    def __init__(
        self,
        planned_steps: int,
        max_steps: int,
        deadline: float | None = None,
        validation_seconds: float = 0.0,
        final_seconds: float = 0.0,
    ) -> None:
        self.planned_steps, self.max_steps, self.deadline = planned_steps, max_steps, deadline
        self.step, self.progress, self.stopped = 0, 0.0, False
        self.strength = 1.0  # the factor on the rates that were left at "auto"
        self.rewound_at: int | None = None
        self.validation_seconds = validation_seconds
        self.final_seconds = final_seconds  # the work that follows the last validation
        self._peak_rate, self._start = 1.0, time.monotonic()

    @property
    def finished(self) -> bool:
        return self.stopped or self.progress == 1

    def stop(self) -> None:
        self.stopped = True

    def extend_if_improving(self, loss_before: float, loss: float, steps_for_rows: int = 0) -> None:
        """Half way, where the rate would begin to fall, go on instead if validation still improves fast."""
        half_way = 0.5 <= self.step / self.planned_steps < 0.7 and self._time_used() < 0.5 / GROWTH
        # While a very large table has rows that the fit has yet to see, a fifth of the gain is enough.
        has_unseen_rows = self.planned_steps < steps_for_rows
        gain = MIN_GAIN / 5 if has_unseen_rows else MIN_GAIN
        improves = loss < max((1 - gain) * loss_before, NOISE_FREE)
        if half_way and improves and self.planned_steps < self.max_steps:
            self.planned_steps = min(int(GROWTH * self.planned_steps), self.max_steps)
            self.progress = self.step / self.planned_steps
            self._peak_rate *= GROWTH ** (-1 / 2) if has_unseen_rows else 1  # such a fit grows very long

    def rewind(self, n_steps: int) -> None:
        """Cool down from the present rate to 0 within `n_steps`, and end there."""
        self._peak_rate, self.rewound_at = self.rate_factor, self.step
        end = self.step + max(n_steps, MIN_EPOCH_STEPS)
        self.planned_steps = self.max_steps = min(end, self.planned_steps)

    def follow_gap(self, train_loss: float, valid_loss: float) -> None:
        """Regularise more while the network overfits, and less while it does not."""
        if train_loss > 0 and math.isfinite(valid_loss):
            self.strength = min(self.strength * (valid_loss / train_loss) ** 2, STRENGTHS[1])

    def rates(self, settings: Settings) -> Rates:
        """A rate that the user has given holds in every step."""
        strength = self.strength if self.strength >= STRENGTHS[0] else 0.0
        p_feature, feature_weight = settings.p_feature, settings.feature_loss_weight * self.feature_factor
        if "p_feature" in settings.adaptive:
            masking = min(strength, 1) if self.progress < MASKED_SHARE else 0.0
            p_feature *= masking * (0 if self.step % SIDE_TASK_PERIOD else SIDE_TASK_PERIOD)
            feature_weight *= masking
        decay_scale = min(strength, 1) if "weight_decay" in settings.adaptive else 1.0
        dropout_scale = strength if "dropout" in settings.adaptive else 1.0
        return Rates(p_feature, dropout_scale, feature_weight, decay_scale)

    @property
    def rate_factor(self) -> float:
        """A short warm-up, flat until half way, then down to 0."""
        warm_up = max((self.step + 1) / min(MIN_EPOCH_STEPS, self.planned_steps / 5), 5 * self.progress)
        return self._peak_rate * min(warm_up, self.cool_down)

    @property
    def cool_down(self) -> float:
        """1 until half way, then down to 0."""
        if self.rewound_at is not None:
            return (self.planned_steps - self.step) / (self.planned_steps - self.rewound_at)
        return min(1.0, 2 * (1 - self.progress))

    @property
    def feature_factor(self) -> float:
        """The paper's cosine from 1 to 0, read at mid-step so that even a lone step learns labels."""
        return (1 + math.cos(math.pi * min(self.progress + 0.5 / self.planned_steps, 1))) / 2

    def epoch(self) -> Iterator[int]:
        """Count the steps of the next epoch."""
        first_step, began, end = self.step, time.monotonic(), self._next_end()
        if first_step == 0:
            self._start = began
        while True:
            yield self.step
            self.step += 1
            self.progress = min(1.0, max(self.progress, self.step / self.planned_steps, self._time_used()))
            long_enough = self.step - first_step >= MIN_EPOCH_STEPS
            affordable = self.deadline is None or time.monotonic() - began > 5 * self.validation_seconds
            if self.progress == 1 or (self.progress >= end and long_enough and affordable):
                return

    def steps_in_next_epoch(self) -> int:
        """Unless the clock ends it sooner."""
        last = max(math.ceil(self._next_end() * self.planned_steps - 1e-9), self.step + MIN_EPOCH_STEPS)
        return min(last, self.planned_steps) - self.step

    def _next_end(self) -> float:
        """Epochs end half way, and at its multiples by `GROWTH`, from a seventh or from 60 steps on."""
        if self.rewound_at is not None:
            return 1.0
        earliest = max(1.05 * self.progress, min(1 / 7, 60 / self.planned_steps))
        return 0.5 * GROWTH ** math.ceil(math.log(2 * earliest, GROWTH))

    def _time_used(self) -> float:
        if self.deadline is None:
            return 0.0
        budget = self.deadline - self._start - self.validation_seconds - self.final_seconds
        return (time.monotonic() - self._start) / budget if budget > 0 else 1.0
