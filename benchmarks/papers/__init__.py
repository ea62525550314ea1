"""The experiments of `reproduce.py`. Each is a module with a function ``run(options) -> Report``."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

QUICK_STEPS = 3

Row = dict[str, Any]


@dataclass(frozen=True)
class Options:
    data_dir: Path | None
    quick: bool

    def steps(self, count: int) -> int:
        return min(count, QUICK_STEPS) if self.quick else count


@dataclass(frozen=True)
class Report:
    headline: Row  # the test figures of the headline model, in the paper's units
    tables: dict[str, list[Row]]
    picture: Figure | None = None


def logged(row: Row) -> Row:
    """Show a result as soon as it is known, since the report may be an hour away."""
    print(row, file=sys.stderr, flush=True)
    return row
