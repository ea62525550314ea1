"""Where a call runs: device, precision, threads and memory. Torch's own settings are left as found."""

import math
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from joblib import cpu_count, effective_n_jobs
from scipy.linalg import get_lapack_funcs
from threadpoolctl import ThreadpoolController

from ._threads import using_threads
from ._warnings import warn


class Hardware(NamedTuple):
    device: torch.device
    precision: str

    @classmethod
    def resolve(cls, device: str, precision: str, *, training: bool) -> "Hardware":
        place = resolve_device(device)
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
        # Inside a caller's autocast, cached copies of the weights would outlive the step that made them.
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)


def moved_tensors(holder: Any, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    """An object's tensors by name, on this device. Those of floats get this dtype."""
    tensors = {name: value for name, value in vars(holder).items() if isinstance(value, torch.Tensor)}
    return {name: t.to(device, dtype if t.is_floating_point() else None) for name, t in tensors.items()}


_CUDA_LINALG = threading.Lock()


def quick_cholesky(system: torch.Tensor) -> torch.Tensor | None:
    """The upper factor, or None if rounding has spoilt it. On a CPU, it overwrites the system.

    There SciPy's is twice as fast as torch's, which copies the matrix and clears a half of it.
    """
    if not system.is_cpu:
        return cholesky(system)
    (factorise,) = get_lapack_funcs(["potrf"], [system.numpy()])
    lower, failed = factorise(system.numpy().T, lower=True, clean=False, overwrite_a=True)
    return None if failed else torch.from_numpy(lower.T)


def cholesky(system: torch.Tensor, upper: bool = True) -> torch.Tensor:
    """On CUDA, the first call loads a library, and fails if two threads make it (pytorch/pytorch#90613)."""
    with _CUDA_LINALG if system.is_cuda else nullcontext():
        return torch.linalg.cholesky_ex(system, upper=upper).L


def is_present(device: torch.device) -> bool:
    """Unlike `is_available`, counting the GPUs does not start CUDA, which a forked child could not use."""
    return device.type == "cpu" or (device.index or 0) < torch.cuda.device_count()


def check_device(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {name!r}.")
    if name != "auto" and not is_present(torch.device(name)):
        raise ValueError(
            f"device={name!r}, but torch {torch.__version__} finds no such GPU. "
            "Use device='auto', or install a CUDA build of torch."
        )


def resolve_device(name: str) -> torch.device:
    check_device(name)
    if name != "auto" or not torch.cuda.is_available():
        return torch.device("cpu" if name == "auto" else name)
    # Binary code ("sm") runs on later cards of its generation, and PTX on all later ones. ROCm is trusted.
    if built := re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list())):
        card = torch.cuda.get_device_capability()
        earlier = [(kind, int(major)) for kind, major, minor in built if (int(major), int(minor)) <= card]
        if not any(kind == "compute" or major == card[0] for kind, major in earlier):
            problem = f"This build of torch has no code for a GPU of compute capability {card[0]}.{card[1]}"
            warn(f"{problem}, so the CPU is used. Install one that has, or set device='cpu'.", UserWarning)
            return torch.device("cpu")
    return torch.device("cuda")


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware supports it natively. Emulated, it is some 60 times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # Private, so looked up with care. Without it we only lose speed.
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


class _Calls:
    """The running calls. They share torch's process-wide settings, so the last to end sets those back."""

    lock, count, undo = threading.Lock(), 0, ExitStack()
    callers_threads = 1  # read before any of them changed it, since a new thread inherits the change
    pool_started = pool_lost = False


def _after_fork() -> None:
    """A child inherits OpenMP's pool without its threads, and would wait for them for ever."""
    _Calls.lock, _Calls.count, _Calls.pool_lost = threading.Lock(), 0, _Calls.pool_started
    if _Calls.pool_lost:
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _override(read: Callable[[], Any], write: Callable[[Any], None], value: Any, original: Any) -> None:
    """The original comes back, unless another thread has changed the setting meanwhile."""
    write(value)
    ours = read()
    _Calls.undo.callback(lambda: write(original) if read() == ours else None)


def _switch_off_tf32(matmul: Any, inherited: str) -> None:
    """TF32 has too few digits to tell near rows apart. A flag of "none" reads as the one it inherits."""
    read, write = partial(getattr, matmul, "fp32_precision"), partial(setattr, matmul, "fp32_precision")
    if read() not in (full := ("none", "ieee")):
        # Where "none" will do, it can later be told from an "ieee" that another thread has set.
        value = "none" if inherited in full else "ieee"
        _override(read, write, value, original="none" if read() == inherited else read())


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _usable_cores() -> int:
    """joblib counts the process's affinity and a container's quota."""
    return cpu_count()


def _begin_call(on_gpu: bool) -> None:
    backends: Any = torch.backends
    with _Calls.lock:
        if not _Calls.count:
            _Calls.callers_threads = torch.get_num_threads()
            _Calls.undo.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _Calls.count += 1
        if (dtype := torch.get_default_dtype()) != torch.float32:
            _override(torch.get_default_dtype, torch.set_default_dtype, torch.float32, original=dtype)
        _switch_off_tf32(backends.mkldnn.matmul, backends.mkldnn.fp32_precision)
        if on_gpu:
            _switch_off_tf32(backends.cuda.matmul, backends.cudnn.fp32_precision)
        if on_gpu and backends.cuda.cudnn_sdp_enabled():  # it builds a plan for each new shape
            _override(backends.cuda.cudnn_sdp_enabled, backends.cuda.enable_cudnn_sdp, False, original=True)


def _end_call() -> None:
    with _Calls.lock:
        _Calls.count -= 1
        if not _Calls.count:
            _Calls.undo.close()


@contextmanager
def torch_settings(
    n_jobs: int | None, device: torch.device | None = None, in_pieces: bool = True
) -> Iterator[None]:
    """Torch's defaults in place of the caller's settings, with `n_jobs` threads.

    If the work comes `in_pieces`, our threads take those, and torch and BLAS get one each.
    """
    with torch.inference_mode(False), ExitStack() as stack:  # the first also switches gradients on
        _begin_call(on_gpu=device is not None and device.type == "cuda")
        stack.callback(_end_call)
        usual = min(_Calls.callers_threads, _usable_cores())
        count = usual if n_jobs is None else effective_n_jobs(n_jobs) if n_jobs < 0 else int(n_jobs)
        in_pieces = in_pieces and (device is None or device.type == "cpu")
        stack.enter_context(using_threads(count if in_pieces else 1))
        if not _Calls.pool_lost:
            torch.set_num_threads(1 if in_pieces else count)
            stack.callback(torch.set_num_threads, _Calls.callers_threads)
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.overrides.has_torch_function([None]):  # only if a default device is set, as it costs time
            stack.enter_context(torch.device("cpu"))
        threaded = torch.get_num_threads() > 1
        _Calls.pool_started |= threaded
        # Denormals slow sharp attention. The probe starts torch's threads, or they would flush for good.
        was_flushing = not torch.full((2**16 if threaded else 1,), 1e-30).mul_(1e-10)[0]
        stack.callback(torch.set_flush_denormal, was_flushing)
        torch.set_flush_denormal(True)
        yield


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
