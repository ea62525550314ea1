"""Progress bars for the long stages, shown while a call of a verbose estimator runs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

DELAY = 0.5  # seconds, before which a stage is not long

_verbose = ContextVar("verbose", default=False)


@contextmanager
def showing_progress(verbose: bool) -> Iterator[None]:
    token = _verbose.set(verbose)
    try:
        yield
    finally:
        _verbose.reset(token)


def progress(
    steps: Iterable[T], stage: str, total: int | None = None, *, always: bool = False
) -> Iterable[T]:
    if not _verbose.get():
        return steps
    from tqdm.auto import tqdm

    return tqdm(steps, stage, total, leave=always, delay=0 if always else DELAY)
