"""Sharing a call's work among the cores.

Torch's own threads split every operation, and spin while they wait for each other. So they gain little on our
small operations, and collapse on a busy machine. These threads each take whole regions, chunks or blocks of
rows, and sleep when they wait. What each computes does not depend on which thread takes it, or when.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import torch

from ._progress import progress

T = TypeVar("T")
R = TypeVar("R")

_n_threads = ContextVar("n_threads", default=1)


def n_threads() -> int:
    return _n_threads.get()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    token = _n_threads.set(count)
    try:
        yield
    finally:
        _n_threads.reset(token)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process inherits a pool without its threads, and so gets its own."""
    return ThreadPoolExecutor(os.cpu_count(), "npt_sklearn")


def in_threads(function: Callable[[T], R], items: Iterable[T], stage: str = "") -> list[R]:
    """As `map`, in as many threads as the call may use. A `stage` gets a progress bar."""
    items = list(items)
    shown = iter(progress(items, stage) if stage else items)
    if n_threads() == 1 or len(items) < 2:
        return [function(item) for item in shown]
    results: list[Any] = [None] * len(items)
    queue, lock = iter(range(len(items))), threading.Lock()
    is_inference, has_grad = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
    is_mixed = torch.is_autocast_enabled("cpu")

    def work() -> None:
        try:
            with using_threads(1):
                for i in queue:
                    with lock:
                        next(shown)
                    results[i] = function(items[i])
        finally:
            for _ in queue:  # After an error or Ctrl-C, the other threads find nothing left.
                pass

    def work_as_the_caller() -> None:
        """Torch keeps these settings for each thread."""
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        precision = torch.autocast("cpu", torch.bfloat16, enabled=is_mixed, cache_enabled=False)
        with torch.inference_mode(is_inference), torch.set_grad_enabled(has_grad), precision:
            work()

    count = min(n_threads(), len(items)) - 1
    others = [_pool(os.getpid()).submit(copy_context().run, work_as_the_caller) for _ in range(count)]
    try:
        work()
    finally:
        others = [each for each in others if not each.cancel()]
        wait(others)
    for each in others:
        each.result()
    return results
