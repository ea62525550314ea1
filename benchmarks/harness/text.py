"""Users' text stays text in spreadsheets, Markdown pages and file names."""

import re
from collections.abc import Iterable

import numpy as np
from tabulate import tabulate


def csv_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value):
        return value if re.fullmatch(r"[+-]?\d+(\.\d+)?", value) else f"'{value}"
    return value


def markdown(text: str) -> str:
    """Text that renders as itself, also inside a table cell."""
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word marks no emphasis.
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def figure(value: object) -> str:
    """A float with three digits that count, or four from 1 up, and never an exponent."""
    if not isinstance(value, float):
        return str(value)
    if not np.isfinite(value):
        return str(value).replace("nan", "–")
    if value.is_integer():
        return str(int(value))
    decimals = 2 + (abs(value) >= 1) - int(np.floor(np.log10(abs(value))))
    return f"{round(value, decimals):.{max(decimals, 0)}f}"


def markdown_table(header: Iterable[str], lines: Iterable[Iterable[object]]) -> str:
    names, *cells = ([markdown(str(cell)) for cell in line] for line in (header, *lines))
    return tabulate(cells, names, tablefmt="github", disable_numparse=True)


def file_name(text: str) -> str:
    """A short part of a file name that is safe on every system. Different texts may share one."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:60] or "_"
