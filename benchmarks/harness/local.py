"""Parquet and CSV files as datasets."""

from pathlib import Path

import pandas as pd
from pandas.api import types
from sklearn.model_selection import KFold, StratifiedKFold

from . import InputError, log
from .columns import GAPS
from .datasets import Dataset, Fold, tidy_features, tidy_target
from .delimited import read_csv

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
    table = read_csv(path) if path.suffix.lower() in (".csv", ".tsv") else pd.read_parquet(path)
    table = table.rename(columns=str)
    target = table.columns[-1] if target is None else target
    if target not in table:
        raise InputError(
            f"There is no column {target!r}. Set --target to one of: {', '.join(table.columns)}."
        )
    if len(table) < 2 * N_FOLDS:
        raise InputError(f"The table has {len(table)} rows; {N_FOLDS} folds need at least {2 * N_FOLDS}.")
    _refuse_words_for_gaps(table[target])
    y = tidy_target(table[target], classification=_holds_classes(table[target], path))
    return Dataset(path.stem, tidy_features(table.drop(columns=target)), y, scored_folds(y))


def scored_folds(y: pd.Series) -> list[Fold]:
    """Five shuffled folds, stratified for classes. A large table is scored on the first alone."""
    splitter = StratifiedKFold if isinstance(y.dtype, pd.CategoricalDtype) else KFold
    folds = [Fold(*rows) for rows in splitter(N_FOLDS, shuffle=True, random_state=0).split(y, y)]
    return folds if len(y) < ONE_FOLD_FROM_ROWS else folds[:1]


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
