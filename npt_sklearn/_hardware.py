"""Where a call runs: device, precision and threads. Torch's own settings are left as they were found."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from joblib import effective_n_jobs


class Hardware(NamedTuple):
    device: torch.device
    precision: str

    @classmethod
    def resolve(cls, device: str, precision: str, *, training: bool) -> "Hardware":
        place = _resolve_device(device)
        if precision == "auto":
            lower = _has_bfloat16(place) and (training or place.type == "cuda")
            precision = "bfloat16" if lower else "float32"
        return cls(place, precision)

    @property
    def dtype(self) -> torch.dtype:
        """Of the weights and the table. bfloat16 is mixed precision, and leaves them in float32."""
        return torch.float64 if self.precision == "float64" else torch.float32

    def autocast(self) -> AbstractContextManager[Any]:
        if self.precision != "bfloat16":
            return nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16)


def is_present(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu"


def _resolve_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (name == kind or index.isdigit())):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {name!r}.")
    if not is_present(torch.device(name)):
        raise ValueError(
            f"device={name!r}, but torch {torch.__version__} finds no such GPU. "
            "Use device='auto', or install a CUDA build of torch."
        )
    return torch.device(name)


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware itself has it. Emulated, it is some 60 times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # Private, so looked up with care. Without it we only lose speed.
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


class _ThreadCount:
    """Lends out torch's thread count. Overlapping calls must not take each other's count for the original."""

    def __init__(self) -> None:
        self._lock, self._borrowers, self._original = threading.Lock(), 0, 0
        self.pool_started = self.pool_lost = False

    def after_fork(self) -> None:
        """A child inherits OpenMP's pool without its threads, and would wait for them for ever."""
        self._lock, self._borrowers, self.pool_lost = threading.Lock(), 0, self.pool_started
        if self.pool_lost:
            torch.set_num_threads(1)

    @contextmanager
    def set_to(self, n_threads: int) -> Iterator[None]:
        with self._lock:
            current = torch.get_num_threads()
            if not self._borrowers:
                self._original = current
            self._borrowers += 1
            torch.set_num_threads(n_threads)
        try:
            yield
        finally:
            with self._lock:
                self._borrowers -= 1
                torch.set_num_threads(self._original)


_thread_count = _ThreadCount()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_thread_count.after_fork)


@contextmanager
def cpu_settings(n_jobs: int | None) -> Iterator[None]:
    """Use `n_jobs` threads, and flush denormal numbers, which are slow and abound in sharp attention."""
    if _thread_count.pool_lost:
        n_jobs = 1
    elif n_jobs is not None and n_jobs < 0:
        n_jobs = effective_n_jobs(n_jobs)
    with nullcontext() if n_jobs is None else _thread_count.set_to(int(n_jobs)):
        threaded = torch.get_num_threads() > 1
        _thread_count.pool_started |= threaded
        # Big enough to start torch's worker threads, which would otherwise inherit the flag for good.
        was_flushing = not torch.full((2**16 if threaded else 1,), 1e-30, dtype=torch.float32).mul_(1e-10)[0]
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(was_flushing)
