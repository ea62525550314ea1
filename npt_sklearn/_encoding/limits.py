"""Refuses a table that is too large, before the time and the memory are spent on reading it."""

import pandas as pd
import torch

from .._hardware import free_memory

MAX_COLUMNS = 10_000
BYTES_PER_NUMBER = 36  # A number is three float32, in the encoded rows and in two copies of them.
BYTES_PER_ROW = 96
SMALL_BYTES = 2**26  # So little is not worth asking the system about.


def check_width(count: int, unit: str = "columns") -> None:
    if count > MAX_COLUMNS:
        raise ValueError(
            f"X has {count:,} {unit}, and the limit is {MAX_COLUMNS:,}. "
            "Select features or reduce them first, for instance with TruncatedSVD. Categories need no "
            "one-hot encoding."
        )


def check_table(frame: pd.DataFrame) -> None:
    """Check the rows that a model will keep. The network's needs are checked once its size is known."""
    check_width(frame.shape[1])
    row = BYTES_PER_ROW + sum(BYTES_PER_NUMBER if dtype.kind in "iufmM" else 8 for dtype in frame.dtypes)
    what = f"{len(frame):,} rows of {frame.shape[1]:,} columns"
    check_room(len(frame) * row, what, "Use fewer rows or columns.")


def check_children(n_children: int, width: int, unit: str) -> None:
    check_width(width, f"{unit} in its children")
    what = f"{n_children:,} children with {width:,} {unit}"
    check_room(n_children * width * BYTES_PER_NUMBER, what, "Use fewer children or fields.")


def check_room(n_bytes: float, what: str, advice: str) -> None:
    if n_bytes > SMALL_BYTES and n_bytes > (free := free_memory(torch.device("cpu"))):
        raise ValueError(
            f"{what} would take about {n_bytes / 1e9:,.1f} GB of memory, and the limit is the "
            f"{free / 1e9:,.1f} GB that is free. {advice}"
        )
