"""Errors measured earlier, which stand in for fits."""

from pathlib import Path

import numpy as np
import pandas as pd

from . import InputError, log
from .datasets import Dataset
from .delimited import read_csv
from .store import Row

KEY = ["table", "model", "fold"]
TIMES = ["fit_cpu_s", "predict_cpu_s"]


def read_baselines(path: str | Path) -> pd.DataFrame:
    """A CSV file of ``table``, ``model``, ``fold``, ``error`` and, optionally, CPU seconds."""
    try:
        table = read_csv(Path(path))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the baselines in {path}: {error}") from error
    if missing := [column for column in [*KEY, "error"] if column not in table]:
        raise InputError(f"{path} lacks {', '.join(missing)}. Baselines need table, model, fold and error.")
    table = table.reindex(columns=[*KEY, "error", *TIMES])
    numbers = table.select_dtypes("number")
    if not {"fold", "error", *TIMES} <= set(numbers) or not numbers["error"].between(0, np.inf, "left").all():
        raise InputError(
            f"{path} must have numbers for folds and times, and an error of 0 or more in each row."
        )
    if table[KEY].isna().any(axis=None) or table.duplicated(KEY).any():
        raise InputError(f"{path} must have exactly one row for each table, model and fold.")
    return table.astype({"table": str, "model": str})


def baseline_rows(baselines: pd.DataFrame, dataset: Dataset, folds: range) -> list[Row]:
    """Results of the models that the file covers on all of these folds."""
    rows = []
    for model, known in baselines[baselines["table"] == dataset.name].groupby("model", sort=False):
        # An OpenML task often shares its name with a local table, but not its splits.
        needed = set(folds if dataset.task_id is None else range(len(dataset.folds)))
        if not needed <= set(known["fold"]) <= set(range(len(dataset.folds))):
            log.warning(
                "Not using the baseline of %s on %s: its folds differ from this run's.", model, dataset.name
            )
            continue
        for line in known[known["fold"].isin(folds)].to_dict("records"):
            rows.append(
                {"dataset": dataset.name, "model": model, "fold": int(line["fold"]), "status": "baseline"}
                | {dataset.metric: line["error"]}
                | {name: line[name] for name in TIMES if pd.notna(line[name])}
            )
    return rows
