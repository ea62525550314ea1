"""Refusing a table that is too large, before anything is allocated for it."""

import os
import sys
from pathlib import Path

import numpy as np
import torch

from .._hardware import Hardware
from .._networks.rows import Schema
from .._settings import Settings, build_network
from .regions import rows_kept

WEIGHT_COPIES = 8  # the weights, their gradient, two moments, their average, their best, and temporaries


def check_memory(
    schema: Schema, settings: Settings, n_rows: int, hardware: Hardware, *, training: bool
) -> None:
    """Raise if the estimated peak of prediction, and of training if asked, exceeds the free memory."""
    with torch.device("meta"):
        network = build_network(settings, schema)
    context = min(n_rows, settings.max_context)
    kept = rows_kept(network, n_rows, settings.max_context)
    batch = max(settings.batch_size if training else 0, settings.constants.peer_group)
    floats = {
        "the weights (lower embedding_dim, n_layers or n_estimators, or use architecture='compact')": (
            sum(p.numel() for p in network.parameters()) * (WEIGHT_COPIES if training else 1)
        ),
        "a batch (lower batch_size or n_estimators)": batch * network.floats_per_row()
        + network.floats_to_attend(batch),
        "the context (lower max_context or n_estimators)": kept * network.floats_per_context_row()
        + network.floats_to_encode(context),
        "the table (use fewer rows or columns)": n_rows * (4 * schema.n_columns + 2 * schema.n_outputs),
    }
    needed, free = sum(floats.values()) * hardware.dtype.itemsize, free_memory(hardware.device)
    if needed > free:
        largest = max(floats, key=floats.__getitem__)
        raise ValueError(
            f"{n_rows:,} rows of {schema.n_columns:,} columns need an estimated {needed / 1e9:,.1f} GB "
            f"of memory with these settings, and {free / 1e9:,.1f} GB is free on {hardware.device}. "
            f"The largest part is {largest}."
        )


def free_memory(device: torch.device) -> float:
    """Bytes that this process can take; on a CPU, if no other takes any. Infinite where that is unknown."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if sys.platform == "win32":
        return np.inf
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    mapped, resident, _, _, _, data = (page * _read_number("/proc/self/statm", i, 0) for i in range(6))
    limits = [
        page * os.sysconf("SC_PHYS_PAGES") - resident,
        _read_number("/sys/fs/cgroup/memory.max", 0, np.inf) - resident,
        _read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", 0, np.inf) - resident,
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
