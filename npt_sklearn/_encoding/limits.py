"""Refuses a table that is too large, before the time and the memory are spent on reading it."""

import torch

from .._hardware import free_memory

MAX_COLUMNS = 10_000
SMALL_BYTES = 2**26  # so little is not worth asking the system about


def check_width(count: int, unit: str = "columns") -> None:
    if count > MAX_COLUMNS:
        raise ValueError(
            f"X has {count:,} {unit}, and the limit is {MAX_COLUMNS:,}. "
            "Select features or reduce them first, for instance with TruncatedSVD. Categories need no "
            "one-hot encoding."
        )


def check_room(n_bytes: float, what: str, advice: str) -> None:
    if n_bytes > SMALL_BYTES and n_bytes > (free := free_memory(torch.device("cpu"))):
        raise ValueError(
            f"{what} would take at least {n_bytes / 1e9:,.1f} GB of memory, and the limit is the "
            f"{free / 1e9:,.1f} GB that is free. {advice}"
        )
