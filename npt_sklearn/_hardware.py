"""Where a call runs: device, precision, threads and memory. Torch's own settings are left as found."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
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


def moved_tensors(holder: Any, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    """An object's tensors by name, on this device. Those of floats get this dtype."""
    tensors = {name: value for name, value in vars(holder).items() if isinstance(value, torch.Tensor)}
    return {name: t.to(device, dtype if t.is_floating_point() else None) for name, t in tensors.items()}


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
    """Whether the hardware supports it natively. Emulated, it is some 60 times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # Private, so looked up with care. Without it we only lose speed.
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


class _Loan:
    """Changes a global setting for a while. With overlapping calls, the last to end restores the original."""

    def __init__(self, read: Callable[[], Any], write: Callable[[Any], None]) -> None:
        self._read, self._write = read, write
        self.reset()

    def reset(self) -> None:
        self._lock, self._borrowers, self._original = threading.Lock(), 0, None

    @contextmanager
    def set_to(self, value: Any) -> Iterator[None]:
        with self._lock:
            current = self._read()
            if not self._borrowers:
                self._original = current
            self._borrowers += 1
            if value != current:
                self._write(value)
        try:
            yield
        finally:
            with self._lock:
                self._borrowers -= 1
                # Each thread has its own count, which it must set back itself.
                if (not self._borrowers or self is _thread_count) and self._read() != self._original:
                    self._write(self._original)


def _read_kernels() -> tuple[bool, str | None, str, str]:
    try:
        overall = torch.get_float32_matmul_precision()
    except RuntimeError:  # the user has set the back ends' precisions one by one
        overall = None
    return (
        torch.backends.cuda.cudnn_sdp_enabled(),
        overall,
        _MATMULS[0].fp32_precision,
        _MATMULS[1].fp32_precision,
    )


def _write_kernels(state: tuple[bool, str | None, str, str]) -> None:
    torch.backends.cuda.enable_cudnn_sdp(state[0])
    torch.set_float32_matmul_precision(state[1] or "highest")
    for owner, precision in zip(_MATMULS, state[2:], strict=True):
        owner.fp32_precision = precision


_MATMULS: tuple[Any, Any] = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
# cuDNN's attention builds a plan for each new shape, and TF32 has too few digits to tell near rows apart.
_OUR_KERNELS = False, "highest", "ieee", "ieee"
_thread_count = _Loan(torch.get_num_threads, torch.set_num_threads)
_kernels = _Loan(_read_kernels, _write_kernels)
_default_dtype = _Loan(torch.get_default_dtype, torch.set_default_dtype)
_pool = {"started": False, "lost": False}


def _after_fork() -> None:
    """A child inherits OpenMP's pool without its threads, and would wait for them for ever."""
    for loan in _thread_count, _kernels, _default_dtype:
        loan.reset()
    if _pool["started"]:
        _pool["lost"] = True
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def torch_settings(n_jobs: int | None) -> Iterator[None]:
    """Use `n_jobs` threads, our kernels and float32, and flush denormals, which slow sharp attention."""
    if _pool["lost"]:
        n_jobs = 1
    elif n_jobs is not None and n_jobs < 0:
        n_jobs = effective_n_jobs(n_jobs)
    threads = nullcontext() if n_jobs is None else _thread_count.set_to(int(n_jobs))
    with threads, _kernels.set_to(_OUR_KERNELS), _default_dtype.set_to(torch.float32):
        threaded = torch.get_num_threads() > 1
        _pool["started"] |= threaded
        # Big enough to start torch's worker threads, which would otherwise inherit the flag for good.
        was_flushing = not torch.full((2**16 if threaded else 1,), 1e-30, dtype=torch.float32).mul_(1e-10)[0]
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(was_flushing)


def free_memory(device: torch.device) -> float:
    """Bytes that this process can take; on a CPU, if no other takes any. Infinite where that is unknown."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if sys.platform == "win32":
        return math.inf
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    mapped, resident, _, _, _, data = (page * _read_number("/proc/self/statm", i, 0) for i in range(6))
    limits = [
        page * os.sysconf("SC_PHYS_PAGES") - resident,
        _read_number("/sys/fs/cgroup/memory.max", 0, math.inf) - resident,
        _read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", 0, math.inf) - resident,
    ]
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(limit - used)
    return min(limits)


def _read_number(path: str, position: int, default: float) -> float:
    try:
        return int(Path(path).read_text().split()[position])
    except (OSError, ValueError):
        return default
