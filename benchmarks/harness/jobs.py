"""One fit as a unit of work: what identifies it, and how a worker carries it out."""

import hashlib
import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import InputError, describe
from .datasets import Dataset
from .fitting import Outcome, evaluate
from .models import Model
from .versions import versions_of

# Raise this when a change to the harness changes scores, so that older fits are not reused.
PROTOCOL = 1

# Threads share the CPU clock and torch's random numbers, so a process runs one fit at a time.
_one_fit = threading.Lock()


@dataclass(frozen=True, eq=False)
class Job:
    dataset: Dataset
    model: Model
    fold: int
    threads: int | None  # None leaves each library's default.
    versions: dict[str, str]

    @property
    def params(self) -> dict[str, Any]:
        return self.model.settings(self.dataset.is_classification, self.threads)

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the result. The model's label does not."""
        model = self.model
        identity = (
            (PROTOCOL, self.dataset.name, self.dataset.fingerprint(self.fold), self.threads),
            (model.module, model.stem, model.prepare.__name__, model.semi_supervised),
            sorted(self.params.items()),
            sorted(self.versions.items()),
        )
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:24]


def attempt(job: Job) -> Outcome | str:
    """The job's outcome, or the reason why it failed."""
    try:
        with _one_fit:
            here = versions_of(job.model, job.dataset.is_classification)
            if here != job.versions:
                raise InputError(
                    f"The worker has {here}, but the script has {job.versions}. "
                    "Install the same code everywhere, and restart the workers."
                )
            return evaluate(job.model, job.dataset, job.fold, job.threads)
    except Exception as error:
        return describe(error)
