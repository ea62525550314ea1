"""Parquet and CSV files as datasets."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api import types
from sklearn.model_selection import KFold, StratifiedKFold

from . import InputError, log
from .columns import typed_columns
from .datasets import Dataset, Fold, tidy_features, tidy_target
from .delimited import GAPS, read_cells

SUFFIXES = (".parquet", ".pq", ".csv", ".tsv")
N_FOLDS = 5
ONE_FOLD_FROM_ROWS = 2_500
MOST_INTEGER_CLASSES = 20


def find_tables(folder: Path) -> dict[str, Path]:
    """The tables in ``folder`` by name, which is the file's stem."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the tables.")
    tables: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            if path.stem in tables:
                raise InputError(f"{tables[path.stem].name} and {path.name} would share a name. Rename one.")
            tables[path.stem] = path
    if not tables:
        raise InputError(f"{folder} has no tables: expected files that end in {', '.join(SUFFIXES)}.")
    return tables


def load_table(path: str | Path, target: str | None = None) -> Dataset:
    """The table in ``path`` with its scored folds. The target is the last column unless named."""
    path = Path(path)
    is_csv = path.suffix.lower() in (".csv", ".tsv")
    cells = read_cells(path) if is_csv else as_frame(pq.read_table(path)).rename(columns=str)
    table = typed_columns(cells, path.name) if is_csv else cells
    target = table.columns[-1] if target is None else target
    if target not in table:
        raise InputError(
            f"There is no column {target!r}. Set --target to one of: {', '.join(table.columns)}."
        )
    if len(table) < 2 * N_FOLDS:
        raise InputError(f"The table has {len(table)} rows; {N_FOLDS} folds need at least {2 * N_FOLDS}.")
    marked = _marked_folds(table)
    # A stray word among a feature's numbers is a gap, but among a target's it may be a class.
    y = (table if table[target].count() == cells[target].count() else cells)[target]
    _refuse_words_for_gaps(y)
    y = tidy_target(y, classification=_holds_classes(y, path))
    X = tidy_features(table.drop(columns=[target, "test"] if marked else target))
    return Dataset(path.stem, X, y, marked or scored_folds(y))


def as_frame(table: pa.Table) -> pd.DataFrame:
    """Child rows stay in Arrow's form, which is far smaller than lists of dicts."""

    def dtype(kind: pa.DataType) -> pd.ArrowDtype | None:
        is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
        return pd.ArrowDtype(kind) if is_list and pa.types.is_struct(kind.value_type) else None

    return table.to_pandas(types_mapper=dtype)


def five_folds(y: pd.Series) -> list[Fold]:
    """They are shuffled, and stratified for classes."""
    splitter = StratifiedKFold if isinstance(y.dtype, pd.CategoricalDtype) else KFold
    return [Fold(*rows) for rows in splitter(N_FOLDS, shuffle=True, random_state=0).split(y, y)]


def scored_folds(y: pd.Series) -> list[Fold]:
    """A large table is scored on its first fold alone."""
    return five_folds(y)[: N_FOLDS if len(y) < ONE_FOLD_FROM_ROWS else 1]


def _marked_folds(table: pd.DataFrame) -> list[Fold]:
    """The one fold of a table that ends with `target` and a boolean `test`, in either order."""
    if set(table.columns[-2:]) != {"target", "test"}:
        return []
    marks = table["test"].astype(str).str.lower()
    if set(marks) != {"true", "false"}:
        return []
    return [Fold(np.flatnonzero(marks == "false"), np.flatnonzero(marks == "true"))]


def _refuse_words_for_gaps(y: pd.Series) -> None:
    """They would become classes, and turn a target of numbers into classes as well."""
    if not types.is_string_dtype(y.dtype):
        return
    texts = y.dropna().astype(str)
    signs, codes = (texts == "+").any(), texts.str.fullmatch("[A-Z]{2,4}").all()
    gaps = texts.isin(set(GAPS) - {"-" if signs else "", "NA" if codes else ""})
    numeric = texts.str.fullmatch(r"[+-]?\d[\d.,]*")
    if not gaps.any() and numeric.mean() > 0.5 and texts[numeric].nunique() > MOST_INTEGER_CLASSES:
        gaps = ~numeric
    if gaps.any():
        raise InputError(
            f"The target {y.name!r} has {texts[gaps].iloc[0]!r} in {gaps.sum()} of {len(y)} rows, which "
            "seems to mark a gap. Remove those rows or, if it is a class, rename it."
        )


def _holds_classes(y: pd.Series, path: Path) -> bool:
    distinct = y.nunique()
    if types.is_bool_dtype(y) or not types.is_numeric_dtype(y):
        if distinct > len(y) / 2:
            raise InputError(
                f"The target {y.name!r} is not numeric and has {distinct} values in {len(y)} rows, "
                "too many for classes. Choose another column with --target."
            )
        return True
    if distinct <= 2 or not types.is_integer_dtype(y):
        return distinct <= 2
    classes = distinct <= min(MOST_INTEGER_CLASSES, len(y) / N_FOLDS)
    reading, other = ("classes", "floats (3.0)") if classes else ("amounts", "text or a category")
    log.warning(
        "%s: reading the %d whole numbers of the target %r as %s. If that is wrong, store them as %s.",
        *(path.name, distinct, y.name, reading, other),
    )
    return classes
