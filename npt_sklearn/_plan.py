"""How much work and how much time each stage of a fit gets, from `effort` and `max_time`."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ._hardware import Hardware
from ._settings import Settings

POOLING_STEPS = 400  # These steps, and those of the kernel, are for an effort of 1.
ATTENDING_EFFORT = 4  # From here on, children attend to each other.
KERNEL_STEPS, KERNEL_ROWS = 50, 256  # The column kernel's scales are learnt on blocks of this many rows.
ENOUGH_ANSWERS = 1_000  # So many answers to held-out rows or cells are enough to compare models by.
CLOSING_SHARE = 0.15  # In time order, this share of the steps trains on the rows that were held out.
FINAL_SHARE = 0.1  # The last validation gets this share of the time, and the read-out twice as much.


class Work(NamedTuple):
    """A stage takes `steps`, unless the clock passes its `deadline` first."""

    steps: int
    deadline: float

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.deadline


@dataclass(frozen=True)
class Plan:
    """Each stage asks for its work as it begins, and gets a share of the time that is then left."""

    effort: float
    deadline: float  # It is on the clock of `time.monotonic`, and infinite without `max_time`.
    hardware: Hardware
    seed: int

    @classmethod
    def of(cls, params: Mapping[str, Any], seed: int) -> "Plan":
        deadline = time.monotonic() + (params["max_time"] or math.inf)
        hardware = Hardware.resolve(params["device"], params["precision"], training=True)
        return cls(params["effort"], deadline, hardware, seed)

    @property
    def is_timed(self) -> bool:
        return self.deadline < math.inf

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    @property
    def max_time_left(self) -> float | None:
        return max(self.seconds_left, 1e-3) if self.is_timed else None

    def first_half(self) -> "Plan":
        """The plan of the first of two models."""
        return replace(self, deadline=time.monotonic() + self.seconds_left / 2)

    def pooling(self) -> Work:
        return self._work(POOLING_STEPS * self.effort, 1 / 3)

    @property
    def children_attend(self) -> bool:
        return self.effort >= ATTENDING_EFFORT

    def training(self, settings: Settings, closes: bool, solves: bool) -> tuple[Work, int]:
        """The planned work, and the steps that it may grow to.

        Some is kept back if the fit `closes` on the newest rows, and if it `solves` a read-out.
        """
        share = 1 - CLOSING_SHARE * closes
        work = self._work(share * settings.planned_steps, share - 2 * FINAL_SHARE * solves)
        return work, math.ceil(share * settings.max_steps)

    def closing_steps(self, kept_steps: float) -> int:
        """No validation guards them against overfitting, so they follow the steps of the kept weights."""
        return round(kept_steps * CLOSING_SHARE / (1 - CLOSING_SHARE))

    def kernel(self, settings: Settings, n_rows: int) -> Work:
        """The steps on a table of under a block are cheap, and it gains most from them."""
        steps = KERNEL_STEPS * math.sqrt(self.effort) * min(max(KERNEL_ROWS / n_rows, 1) ** 2, 1.8)
        return self._work(min(steps, settings.max_steps), 1 / 2)

    @property
    def kernel_rows(self) -> int:
        return math.ceil(KERNEL_ROWS * min(self.effort, 2) ** 0.25)

    def answering(self) -> Work:
        """Its steps are the held-out rows that the read-out answers, to choose its shares."""
        return self._work(ENOUGH_ANSWERS * min(self.effort, 1), 1)

    def _work(self, steps: float, share_of_time: float) -> Work:
        return Work(math.ceil(steps), time.monotonic() + share_of_time * self.seconds_left)
