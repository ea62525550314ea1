"""Read CSV files as people and spreadsheets save them, or say why that is not possible."""

import csv
import io
import math
import re
from collections import Counter
from pathlib import Path

import charset_normalizer
import pandas as pd

from . import InputError, log

Rows = dict[int, list[str]]  # cells by line number

DELIMITERS = "\t;|,"  # on a tie the first wins, since commas also occur inside numbers
GAPS = ["", "?", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N"]
ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "latin_1"]  # the first that fits wins; the last fits all
NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|inf|Inf)"
DECIMAL_COMMA = r"[+-]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?(?:[eE][+-]?\d+)?"
THOUSANDS_COMMA = r"[+-]?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?"
DECORATED_NUMBER = r"\(?[+-]?[$€£¥]? ?[+-]?\d[\d.,]* ?[$€£¥%-]?\)?"
ISO_DATE = r"\d{4}[/-]\d\d[/-]\d\d(?:[T ]\d\d:\d\d.*)?"
LOCAL_DATE = r"(?:\d{1,4}[ /.-]\w{1,9}|\w{3,9} \d\d?,)[ /.-]\d{2,4}(?: \d.*)?"


def read_csv(path: Path) -> pd.DataFrame:
    """The table in ``path``, with columns of numbers, dates or text."""
    rows = _split(_decode(path))
    cells = _under_header(rows)
    return pd.DataFrame({name: _typed(column, path) for name, column in cells.items()}).reset_index(drop=True)


def _decode(path: Path) -> str:
    # A table is no prose: by the library's measure of mess, sound files would be refused or misread.
    matches = charset_normalizer.from_path(
        path, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding))
    if not match.encoding.startswith("utf"):
        log.warning("%s is not in UTF-8; reading it as %s.", path.name, match.encoding)
    text = str(match)
    if "\0" in text:
        raise InputError(
            "The file has zero bytes: it is binary, or its encoding is UTF-16 without a byte-order mark. "
            "Save it as CSV in UTF-8."
        )
    return text.rstrip("\x1a")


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
    if rows[-1][1]:  # a quote has swallowed the blank line that was added
        raise InputError(
            f"Line {rows[-2][0] + 1 if rows[1:] else 1} has an unclosed quote. Close or remove it."
        )
    return {line: row for line, row in rows if any(cell.strip("-") for cell in row)}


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


def _typed(column: pd.Series, path: Path) -> pd.Series:
    """Numbers or dates if every filled cell is one; otherwise text, in which "NA" may be a level."""
    filled = column[~column.isin(GAPS)]
    numbers = _numbers(filled)
    if numbers is not None:
        return numbers.reindex(column.index)
    if filled.str.fullmatch(ISO_DATE).all():
        dates = pd.to_datetime(filled, format="ISO8601", utc=True, errors="coerce")
        if dates.notna().all():
            return dates.reindex(column.index)
    _question_text(filled, path)
    return column.mask(column == "")


def _numbers(cells: pd.Series) -> pd.Series | None:
    if cells.empty:
        return cells.astype("float64")
    if cells.str.fullmatch(r"0\d+").any():
        return None  # codes, such as postcodes
    if not cells.str.fullmatch(NUMBER).all():
        cells = cells.str.replace("−", "-").str.replace("(\\d)[ \u00a0\u202f'’](\\d{3})", r"\1\2", regex=True)
        cells = _without_commas(cells)
    return pd.to_numeric(cells.astype(object)) if cells.str.fullmatch(NUMBER).all() else None


def _without_commas(cells: pd.Series) -> pd.Series:
    with_comma = cells[cells.str.contains(",")]
    if with_comma.empty:
        return cells
    decimal, thousands = (cells.str.fullmatch(form).all() for form in (DECIMAL_COMMA, THOUSANDS_COMMA))
    if decimal and thousands:
        raise InputError(
            f"{_cite(with_comma)}, where the comma may mark decimals or thousands. "
            "Write numbers with a decimal point and no grouping."
        )
    if decimal:
        return cells.str.replace(".", "").str.replace(",", ".")
    return cells.str.replace(",", "") if thousands else cells


def _question_text(cells: pd.Series, path: Path) -> None:
    """Keep numbers and dates from becoming hundreds of unrelated levels unnoticed."""
    numeric = cells.str.fullmatch(DECORATED_NUMBER)
    if cells.str.fullmatch(LOCAL_DATE).all():
        log.warning("%s: %s, read as text. Write dates as 2024-12-31.", path.name, _cite(cells))
    elif numeric.mean() >= 0.9 and cells.nunique() > 10 and not cells.str.isdecimal().all():
        odd = cells[~cells.str.fullmatch(NUMBER)]
        if not odd.empty:
            raise InputError(
                f"{_cite(odd if numeric.all() else cells[~numeric])}, which is not a plain number, "
                "though the column looks numeric. Write plain numbers and leave gaps empty, "
                "or save the table as parquet."
            )


def _cite(cells: pd.Series) -> str:
    return f"Line {cells.index[0]} has {cells.iloc[0]!r} in column {cells.name!r}"
