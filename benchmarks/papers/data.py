"""The NPT paper's tables, cut as in its appendix E.1, and our estimators at sizes for a CPU."""

from typing import Any, NamedTuple

import pandas as pd
from harness import InputError, describe
from harness.datasets import Dataset, Fold, tidy_features, tidy_target
from harness.local import find_tables, load_table
from harness.study import Split
from sklearn.datasets import fetch_openml
from sklearn.model_selection import KFold, StratifiedKFold

from . import QUICK_STEPS, Options

QUICK_ROWS = 150
LARGE_FROM_ROWS = 10_000


class Source(NamedTuple):
    openml_id: int
    n_features: int
    n_rows: int
    is_classification: bool


SOURCES = {
    "yacht": Source(42370, 6, 308, False),
    "boston": Source(531, 13, 506, False),
    "concrete": Source(44959, 8, 1_030, False),
    "breast_cancer": Source(1510, 30, 569, True),
    "protein": Source(44963, 9, 45_730, False),
    "poker_hand": Source(1567, 10, 25_010, True),  # as many rows as the paper's training file
}

#: With these options, the paper's network reaches the published figures on the large tables within minutes.
_SMALL_BATCHES = {"optimizer": "muon", "batch_size": 256, "p_feature": 0, "max_context": 512}
PAPER_OPTIONS: dict[str, dict[str, Any]] = {
    "protein": _SMALL_BATCHES | {"max_steps": 7_000},
    "poker_hand": _SMALL_BATCHES
    | {"max_steps": 3_000, "weight_decay": 0.05, "categorical_features": list(range(10))},
}


def splits(name: str, options: Options) -> list[Split]:
    """Ten shuffled folds of a small table, or the first of five of a large one."""
    source = SOURCES[name]
    X, y = _download(name) if options.data_dir is None else _read(name, options)
    if X.shape[1] != source.n_features:
        raise InputError(f"{name} should have {source.n_features} features, but this one has {X.shape[1]}.")
    if len(X) > (n_rows := QUICK_ROWS if options.quick else source.n_rows):
        X = X.sample(n_rows, random_state=0)
    X, y = tidy_features(X), tidy_target(y[X.index], classification=source.is_classification)

    large = source.n_rows >= LARGE_FROM_ROWS
    splitter = (StratifiedKFold if source.is_classification else KFold)(
        5 if large else 10, shuffle=True, random_state=42
    )
    folds = [Fold(*rows) for rows in splitter.split(X, y)][: 1 if large else 2 if options.quick else None]
    table = Dataset(name, X, y, folds)
    return [Split(table, fold) for fold in folds]


def estimator(split: Split, architecture: str, options: Options, **changes: Any) -> Any:
    """The defaults. "paper" takes 1,000 steps on a small table, and `PAPER_OPTIONS` on a large one."""
    params: dict[str, Any] = {}
    if architecture == "paper":
        params = PAPER_OPTIONS.get(split.dataset.name, {"max_steps": 1_000}) | changes
    if options.quick:
        params = params | {"max_steps": QUICK_STEPS}
    return split.npt(architecture=architecture, device="cpu", **params)


def _read(name: str, options: Options) -> tuple[pd.DataFrame, pd.Series]:
    assert options.data_dir is not None
    if name not in (paths := find_tables(options.data_dir)):
        raise InputError(
            f"{options.data_dir} has no {name}.parquet or {name}.csv. Add it, or drop --data-dir."
        )
    table = load_table(paths[name])
    return table.X, table.y


def _download(name: str) -> tuple[pd.DataFrame, pd.Series]:
    try:
        return fetch_openml(data_id=SOURCES[name].openml_id, return_X_y=True, as_frame=True)
    except (OSError, ValueError) as error:
        raise InputError(
            f"OpenML did not deliver {name} ({describe(error)}). Retry, or use --data-dir."
        ) from error
