"""Read CSV files as people and spreadsheets save them, or say why that is not possible."""

import csv
import io
import math
import re
from collections import Counter
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from . import InputError, log
from .columns import typed_columns

Rows = dict[int, list[str]]  # It holds the cells of each line, by its number.

DELIMITERS = "\t;|,"  # On a tie the first wins, since commas also occur inside numbers.
# A table is no prose, so among all the encodings that it knows, the library would often pick a wrong one.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251"]
GAPS = ["", "?", "-", "NA", "N/A", "n/a", "n.a.", "N.A.", "#N/A", "NaN", "nan", "NULL", "null", "\\N"]
WIDE_SIGNS = str.maketrans("０１２３４５６７８９＋－．，", "0123456789+-.,")
UNIT = r"[^\d+.,-]\D*([a-z][23]\D*)?"
TOTAL = r"((grand |sub-?)?totals?|sum|average|mean|gesamt|summe|totaal|totale|итого|σ)\W*"


def read_cells(path: Path) -> pd.DataFrame:
    """The table in ``path``, with each cell as text, or NaN if it is empty."""
    cells = _under_header(_split(_decode(path))).apply(_with_plain_signs)
    return cells.mask(cells == "").loc[_lines_of_data(cells, path)].reset_index(drop=True)


def read_csv(path: Path) -> pd.DataFrame:
    """The table in ``path``, with columns of numbers, times or text."""
    return typed_columns(read_cells(path), path.name)


def _with_plain_signs(cells: pd.Series) -> pd.Series:
    """Ledgers put the minus after a number, and East Asian keyboards type wide digits and signs."""
    plain = cells.str.translate(WIDE_SIGNS).str.replace(r"^([\d.,]+)-$", r"-\1", regex=True)
    return plain if plain.str.fullmatch(r"[+-]?[\d.,]*").mean() >= 0.9 else cells


def _decode(path: Path) -> str:
    matches = charset_normalizer.from_path(
        path, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # No file is valid UTF-8 by chance, but the library finds one with emoji tidier as Cyrillic.
    match = next((each for each in matches if each.encoding == "utf_8"), matches.best())
    if match is None or "\0" in str(match):
        raise InputError(
            "The file has zero bytes, or is not text in a known encoding. Save it as CSV in UTF-8."
        )
    if not match.encoding.startswith("utf"):
        log.warning("%s is not in UTF-8; reading it as %s.", path.name, match.encoding)
    return str(match).rstrip("\x1a")


def _split(text: str) -> Rows:
    """The rows that are not blank or mere dashes, cut at the delimiter that gives the most rows one width."""

    def regularity(delimiter: str) -> int:
        sample = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=delimiter)
        return max(Counter(len(row) for row in sample if len(row) > 1).values(), default=0)

    delimiter = max(DELIMITERS, key=regularity)
    reader = csv.reader(io.StringIO(text + "\n\n", newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} cannot be read ({error}). Look for an unclosed quote."
        ) from error
    if rows[-1][1]:  # A quote has swallowed the blank line that was added.
        raise InputError(
            f"Line {rows[-2][0] + 1 if rows[1:] else 1} has an unclosed quote. Close or remove it."
        )
    for line, row in rows:
        for cell in row:
            if len(lines := cell.splitlines()) > 1 and _are_rows(lines, delimiter, len(row)):
                raise InputError(
                    f"A quote in line {line - len(lines) + 1} opens a cell that runs to line {line}, over "
                    'what look like rows. Remove the lone quotes, or write each as """".'
                )
    return {line: row for line, row in rows if any(cell.strip("-") for cell in row)}


def _are_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether a cell's lines have just the delimiters of the rows that they would be parts of."""
    counts = [line.count(delimiter) for line in lines]
    return width > 1 and all(count >= width - 1 for count in [counts[0] + counts[-1], *counts[1:-1]])


def _lines_of_data(cells: pd.DataFrame, path: Path) -> pd.Index:
    """All but a first one of units, and last ones of totals."""
    if len(cells) > 2 and _starts_with_units(cells):
        log.warning("%s: line %d holds units, and is left out.", path.name, cells.index[0])
        cells = cells.iloc[1:]
    while len(cells) > 2 and _ends_with_totals(cells):
        log.warning("%s: line %d holds totals, and is left out.", path.name, cells.index[-1])
        cells = cells.iloc[:-1]
    if any(_ends_in_its_sum(column) for _, column in cells.items()):
        log.warning("%s: line %d is kept, but may hold totals. If so, remove it.", path.name, cells.index[-1])
    for name, column in cells.items():
        if (subtotals := column.str.match(r"sub-? ?total", case=False)).any():
            raise InputError(
                f"Line {subtotals.idxmax()} has a subtotal in column {name!r}. Remove such rows."
            )
    return cells.index


def _starts_with_units(cells: pd.DataFrame) -> bool:
    """Words above columns of numbers: several, or one in a row that is otherwise empty."""
    first, rest = cells.iloc[0], cells.iloc[1:]
    numeric = rest.apply(lambda column: column.str.fullmatch(r"[-+]?[\d.,]*").all() and any(column))
    units = first[numeric & ~first.isin(GAPS)]
    return len(units) > any(first[~numeric]) and bool(units.str.fullmatch(UNIT).all())


def _ends_with_totals(cells: pd.DataFrame) -> bool:
    """A sum alone may be chance. So the row must also lack a cell that all others have, or say "total"."""
    above, last = cells.iloc[:-1], cells.iloc[-1]
    is_named = (last.str.fullmatch(TOTAL, case=False) & ~(above == last).any()).any()
    lacks_a_cell = ((last == "") & (above != "").all()).any()
    return is_named or (lacks_a_cell and any(_ends_in_its_sum(column) for _, column in cells.items()))


def _ends_in_its_sum(column: pd.Series) -> bool:
    numbers = pd.to_numeric(column.str.replace(",", ".").astype(object), errors="coerce").astype(float)
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    return bool(last > 2 * above.abs().max() and np.isclose(above.sum(), last, rtol=1e-6))


def _under_header(rows: Rows) -> pd.DataFrame:
    """The cells as text, indexed by line. Lines of a single cell above the header are titles."""
    start = next((line for line, row in rows.items() if sum(map(bool, row)) > 1), None)
    if start is None or start == max(rows):
        raise InputError(
            "Found no table: it needs a header and rows of at least two columns, "
            "separated by commas, semicolons, tabs or bars."
        )
    header = rows[start]
    body = {line: row for line, row in rows.items() if line > start}
    for line, row in body.items():
        if row == header:
            raise InputError(f"Line {line} repeats the header. Remove it.")
        if len(row) < len(_trimmed(header)) or any(row[len(header) :]):
            raise InputError(
                f"The header in line {start} has {len(header)} cells, but line {line} has {len(row)}. "
                "Remove notes and totals, and put quotes around cells that contain the delimiter."
            )
    cells = pd.DataFrame(list(body.values()), index=list(body)).reindex(columns=range(len(header)))
    cells = cells.fillna("").set_axis(header, axis=1)
    return _named_columns(cells, start)


def _trimmed(row: list[str]) -> list[str]:
    return row if row[-1] else _trimmed(row[:-1])


def _named_columns(cells: pd.DataFrame, header_line: int) -> pd.DataFrame:
    names = [name for name in cells.columns if name]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"The header in line {header_line} has {repeated[0]!r} twice. Give each column its own name."
        )
    if any(re.fullmatch(r"-?\d+[.,]\d+", name) for name in names):
        raise InputError(f"Line {header_line} looks like data. Put a header with column names above it.")
    for position, (name, column) in enumerate(cells.items()):
        row_numbers = position == 0 and column.str.isdecimal().all() and column.is_unique
        if not name and (column != "").any() and not row_numbers:
            raise InputError(
                f"Column {position + 1} has no name in line {header_line}. Name it or remove it."
            )
    return cells[names]
