"""How far a fit has come, by steps or by the clock, and all that follows from it."""

import math
import time
from collections.abc import Iterator

N_EPOCHS = 14
WARM_UP_STEPS = 20
MIN_EPOCH_STEPS = 10
EPOCH_ENDS = [(i / (N_EPOCHS + 1)) ** 1.7 for i in range(2, N_EPOCHS + 2)]


class Schedule:
    """Progress from 0 to 1, at the pace of the steps or of the clock, whichever is ahead.

    An epoch is a run of steps followed by one validation. Early epochs are short, because small noisy
    tables reach their best loss early.
    """

    def __init__(
        self,
        max_steps: int,
        deadline: float | None,
        validation_seconds: float = 0.0,
        closing_seconds: float = 0.0,
    ) -> None:
        self.max_steps, self.deadline = max_steps, deadline
        self.step, self.progress, self.stopped = 0, 0.0, False
        self.validation_seconds = validation_seconds
        self.closing_seconds = closing_seconds  # the work that follows the last validation
        self._start = time.monotonic()

    @property
    def finished(self) -> bool:
        return self.stopped or self.progress == 1

    def stop(self) -> None:
        self.stopped = True

    @property
    def rate_factor(self) -> float:
        """A short warm-up, flat until half way, then down to 0."""
        warm_up = max((self.step + 1) / min(WARM_UP_STEPS, self.max_steps / 5), 5 * self.progress)
        return min(warm_up, 1.0, 2 * (1 - self.progress))

    @property
    def feature_factor(self) -> float:
        """The paper's cosine from 1 to 0, read at mid-step so that even a lone step learns labels."""
        return (1 + math.cos(math.pi * min(self.progress + 0.5 / self.max_steps, 1))) / 2

    @property
    def cell_dropout_factor(self) -> float:
        """1 for the first quarter, where small noisy tables peak, then down to 0 by half way."""
        return min(max(2 - 4 * self.progress, 0.0), 1.0)

    def epoch(self) -> Iterator[int]:
        """Count the steps of the next epoch."""
        first_step, began = self.step, time.monotonic()
        if first_step == 0:
            self._start = began
        end = next(end for end in EPOCH_ENDS if end > self.progress)
        while True:
            yield self.step
            self.step += 1
            self.progress = min(1.0, max(self.progress, self.step / self.max_steps, self._time_used()))
            long_enough = self.step - first_step >= MIN_EPOCH_STEPS
            affordable = self.deadline is None or time.monotonic() - began > 5 * self.validation_seconds
            if self.progress == 1 or (self.progress >= end and long_enough and affordable):
                return

    def _time_used(self) -> float:
        if self.deadline is None:
            return 0.0
        budget = self.deadline - self._start - self.validation_seconds - self.closing_seconds
        return (time.monotonic() - self._start) / budget if budget > 0 else 1.0
