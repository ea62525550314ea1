"""From the cells of a CSV file, as text, to columns of numbers, dates or text."""

import pandas as pd

from . import InputError, log

GAPS = ["", "?", "-", "NA", "N/A", "n/a", "n.a.", "N.A.", "#N/A", "NaN", "nan", "NULL", "null", "\\N"]
NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|inf|Inf)"
DECIMAL_COMMA = r"[+-]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?(?:[eE][+-]?\d+)?"
THOUSANDS_COMMA = r"[+-]?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?"
DECORATED_NUMBER = r"\(?[+-]?[$€£¥]? ?[+-]?\d[\d.,]* ?[$€£¥%-]?\)?"
ISO_DATE = r"\d{4}[/-]\d\d[/-]\d\d(?:[T ]\d\d:\d\d.*)?"
LOCAL_DATE = r"(?:\d{1,4}[ /.-]\w{1,9}|\w{3,9} \d\d?,)[ /.-]\d{2,4}(?: \d.*)?"
THREE_DECIMALS = r"[+-]?[1-9]\d{0,2}\.\d{3}"


def typed_columns(cells: pd.DataFrame, file_name: str) -> pd.DataFrame:
    """`cells` is indexed by line. A column that could have either decimal mark gets that of the others."""
    filled = {name: _plain_marks(column[~column.isin(GAPS)]) for name, column in cells.items()}
    marks = {options for column in filled.values() if len(options := _decimal_marks(column)) == 1}
    mark = marks.pop() if len(marks) == 1 else ""
    return pd.DataFrame(
        {name: _typed(column, filled[name], mark, file_name) for name, column in cells.items()}
    )


def _plain_marks(cells: pd.Series) -> pd.Series:
    plain = cells.str.normalize("NFKC").str.replace("−", "-").str.replace(r"^([\d.,]+)-$", r"-\1", regex=True)
    plain = plain.str.replace("(?<=\\d)[ \u00a0\u202f'’](\\d{3})", r"\1", regex=True)
    return plain if _decimal_marks(plain) else cells


def _decimal_marks(cells: pd.Series) -> str:
    """Those with which every cell is a number."""
    with_point = (cells.str.fullmatch(NUMBER) | cells.str.fullmatch(THOUSANDS_COMMA)).all()
    return "." * bool(with_point) + "," * bool(cells.str.fullmatch(DECIMAL_COMMA).all())


def _typed(column: pd.Series, filled: pd.Series, mark: str, file_name: str) -> pd.Series:
    """Numbers or dates if every filled cell is one; otherwise text, in which "NA" may be a level."""
    values = _numbers(filled, mark)
    if values is None and filled.str.fullmatch(ISO_DATE).all():
        values = pd.to_datetime(filled, format="ISO8601", utc=True, errors="coerce")
    if values is None and len(filled) and filled.str.contains(r"\d").all():
        values = _as_people_write(filled)
    if values is not None and values.notna().all():
        return values.reindex(column.index)
    _question_text(filled, file_name)
    return column.mask(column == "")


def _numbers(cells: pd.Series, mark_of_others: str) -> pd.Series | None:
    if cells.empty:
        return cells.astype("float64")
    marks = _decimal_marks(cells)
    if not marks or cells.str.fullmatch(r"0\d+").any():  # codes, such as postcodes
        return None
    marked = cells[cells.str.contains("[.,]")]
    # Numbers that are printed with three decimals all have them, unless their zeros are dropped.
    only_points = marked.str.fullmatch(THREE_DECIMALS).all()
    looks_grouped = not only_points or (len(marked) < len(cells) and marked.str.endswith("0").any())
    if len(marks) == 2 and len(marked) and not mark_of_others and looks_grouped:
        raise InputError(
            f"{_cite(marked)}, where the {'point' if only_points else 'comma'} may mark decimals or "
            "thousands. Write numbers with a decimal point and no grouping."
        )
    if (marks if len(marks) == 1 else mark_of_others) == ",":
        cells = cells.str.replace(".", "").str.replace(",", ".")
    return pd.to_numeric(cells.str.replace(",", "").astype(object))


def _as_people_write(cells: pd.Series) -> pd.Series | None:
    """Amounts in one unit, or dates in one format, where the estimators would read them so."""
    from npt_sklearn._encoding.parsing import find_readings
    from npt_sklearn._encoding.values import Distinct

    readings = find_readings(Distinct.of(cells.name, cells))
    if len(readings) != 1 or readings[0].odd.any() or cells.str.isdecimal().all():
        return None
    amounts = pd.Series(readings[0].amounts, index=cells.index, name=cells.name)
    if readings[0].notation.decimal:
        return amounts
    if readings[0].measure not in ("naive", "aware"):
        return None
    return pd.to_datetime(amounts, unit="s", utc=True).dt.as_unit("us")


def _question_text(cells: pd.Series, file_name: str) -> None:
    """Keep numbers and dates from becoming hundreds of unrelated levels unnoticed."""
    numeric = cells.str.fullmatch(DECORATED_NUMBER)
    if cells.str.fullmatch(LOCAL_DATE).all():
        log.warning("%s: %s, read as text. Write dates as 2024-12-31.", file_name, _cite(cells))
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
