"""Parquet and CSV files as datasets."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api import types
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from . import InputError, log
from .columns import typed_columns
from .datasets import Dataset, Fold, tidy_features, tidy_target, tidy_weights
from .delimited import GAPS, read_cells
from .panels import Panel
from .survival import Censored

SUFFIXES = (".parquet", ".pq", ".csv", ".tsv")
N_FOLDS = 5
ONE_FOLD_FROM_ROWS = 2_500
MOST_INTEGER_CLASSES = 20
FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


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


def load_table(
    path: str | Path, target: str | None = None, groups: str | None = None, weights: str | None = None
) -> Dataset:
    """The table in ``path`` with its scored folds. The other arguments name columns that are no features."""
    path = Path(path)
    is_csv = path.suffix.lower() in (".csv", ".tsv")
    cells = read_cells(path) if is_csv else as_frame(pq.read_table(path)).rename(columns=str)
    table = typed_columns(cells, path.name) if is_csv else cells.copy()
    for flag, name in {"--target": target, "--groups": groups, "--weights": weights}.items():
        if name is not None and name not in table:
            raise InputError(f"There is no column {name!r}. Set {flag} to one of: {', '.join(table)}.")
    if target is not None and target in (groups, weights):
        raise InputError("--target, --groups and --weights must name three different columns.")
    if len(table) < 2 * N_FOLDS:
        raise InputError(f"The table has {len(table)} rows; {N_FOLDS} folds need at least {2 * N_FOLDS}.")
    row_weights = None if weights is None else tidy_weights(table[weights])
    row_groups = None if groups is None else _group_numbers(cells[groups])
    table = table.drop(columns=list({groups, weights} - {None}))
    if target is None and list(table.columns[-2:]) == ["event", "time"] and _is_flag(table["event"]):
        return _censored(path.stem, table, row_groups, row_weights)
    folds = _pop_marked_fold(table)

    target = target or next((name for name in table if name.lower() == "target"), table.columns[-1])
    # A stray word among a feature's numbers is a gap, but among a target's it may be a class.
    y = (table if table[target].count() == cells[target].count() else cells)[target]
    _refuse_words_for_gaps(y)
    X, y = tidy_features(table.drop(columns=target)), tidy_target(y, classification=_holds_classes(y, path))
    kind = Panel if folds and _is_panel(X, y, folds[0]) else Dataset
    if kind is Panel and (groups or weights):
        raise InputError("A panel is scored by its series, and takes neither --groups nor --weights.")
    return kind(path.stem, X, y, folds or scored_folds(y, row_groups), groups=row_groups, weights=row_weights)


def _is_panel(X: pd.DataFrame, y: pd.Series, fold: Fold) -> bool:
    """Whether numbers are tested on later dates than they train on, with one row for a series and a date."""
    if y.dtype == "category" or "date" not in X.select_dtypes(["datetime", "datetimetz"]):
        return False
    dates, has_children = X["date"], any(dtype.type is list for dtype in X.dtypes)
    is_later = dates.notna().all() and dates[fold.test].min() > dates[fold.train].max()
    return is_later and not has_children and not X.loc[:, :"date"].duplicated().any()


def _is_flag(column: pd.Series) -> bool:
    return set(column.dropna().astype(str).str.lower()) <= FLAGS.keys()


def _censored(
    name: str, table: pd.DataFrame, groups: np.ndarray | None, weights: np.ndarray | None
) -> Censored:
    events, times = table["event"].astype(str).str.lower().map(FLAGS), table["time"]
    if events.isna().any() or not events.any() or times.dtype.kind not in "iuf" or (times < 0).any():
        raise InputError(
            "Censored times need an `event` with no gaps, true in some rows, and a `time` of 0 or more."
        )
    if times.quantile(0.1) == times.quantile(0.8):
        raise InputError(
            "Most rows end at one time, which leaves no span to score. Make `event` the --target."
        )
    if weights is not None:
        raise InputError("The scores of censored times take no --weights.")
    X, y = tidy_features(table.iloc[:, :-2]), tidy_target(times, classification=False)
    folds = scored_folds(events.astype("category"), groups)
    return Censored(name, X, y, folds, groups=groups, events=events.to_numpy())


def _group_numbers(column: pd.Series) -> np.ndarray:
    if column.isna().any() or column.nunique() < N_FOLDS:
        raise InputError(f"The groups {column.name!r} need at least {N_FOLDS} values, and no gaps.")
    return pd.factorize(column)[0]


def as_frame(table: pa.Table) -> pd.DataFrame:
    """Child rows stay in Arrow's form, which is far smaller than lists of dicts."""

    def dtype(kind: pa.DataType) -> pd.ArrowDtype | None:
        is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
        return pd.ArrowDtype(kind) if is_list and pa.types.is_struct(kind.value_type) else None

    return table.to_pandas(types_mapper=dtype)


def scored_folds(y: pd.Series, groups: np.ndarray | None = None) -> list[Fold]:
    """Five shuffled folds, which keep each group whole. A large table is scored on the first alone."""
    plain, grouped = (StratifiedKFold, StratifiedGroupKFold) if y.dtype == "category" else (KFold, GroupKFold)
    splitter = (plain if groups is None else grouped)(N_FOLDS, shuffle=True, random_state=0)
    folds = [Fold(*rows) for rows in splitter.split(y, y, groups)]
    return folds if len(y) < ONE_FOLD_FROM_ROWS else folds[:1]


def _pop_marked_fold(table: pd.DataFrame) -> list[Fold]:
    """The one fold of a table that ends with `target` and a boolean `test`, in either order."""
    if set(table.columns[-2:]) != {"target", "test"}:
        return []
    if set(marks := table["test"].astype(str).str.lower()) != {"true", "false"}:
        return []
    del table["test"]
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
