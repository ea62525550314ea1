"""The NPT paper's benchmark tables (Kossen et al., 2021, tables 8 to 11), with our default and with "paper".

Departures, most of which favour us:

- The default is an ensemble, where the paper has one network, and its settings were chosen on 25 tables that
  include the first five here. The paper chose among eight settings for each small table.
- Each member holds out rows of its own, and trains on about 80% of a table, where the paper trains on 70%.
- Yacht is read as numbers, where the paper reads it as categories.
- Our folds are a true partition, and the paper's overlap, so compare within the standard errors.
- The default never sees the test features in training.
- "paper" has the options of `data.estimator`, and runs on the first fold. It is also given the test features
  (`X_unlabeled`), as in the paper, except on the large tables, where it hides no features to learn from them.
- Poker Hand is tested on a fifth of 25,010 rows, not on a million others, and so is left out of `matched`.
  From OpenML, those rows are a random sample.
"""

import time
from typing import Any

import numpy as np
import pandas as pd
from harness.study import Split
from sklearn.metrics import roc_auc_score

from . import Options, Report, Row, logged
from .data import PAPER_OPTIONS, estimator, splits

PUBLISHED: dict[str, dict[str, tuple[float, float]]] = {  # mean and standard error; the headline metric first
    "yacht": {"rmse": (1.27, 0.15)},
    "boston": {"rmse": (2.92, 0.15)},
    "concrete": {"rmse": (5.21, 0.20)},
    "breast_cancer": {"auroc": (0.997, 0.001), "accuracy": (94.73, 0.69), "nll": (0.137, 0.026)},
    "protein": {"rmse": (3.41, 0)},
    "poker_hand": {"accuracy": (99.3, 0), "nll": (0.119, 0)},
}
PUBLISHED_GPU_SECONDS = {"protein": 42_685, "poker_hand": None}  # about 600 for each small table


def score(model: Any, split: Split, **fit_params: Any) -> Row:
    began = time.process_time()
    model.fit(split.X_train, split.y_train, **fit_params)
    seconds, predicted = time.process_time() - began, split.predict(model, split.X_test)
    if not split.is_classification:
        return {"rmse": split.error(predicted), "seconds": seconds}
    codes = split.y_test.cat.codes.to_numpy()
    return {
        "auroc": roc_auc_score(codes, predicted[:, 1]) if predicted.shape[1] == 2 else np.nan,
        "accuracy": 100 * np.mean(predicted.argmax(1) == codes),
        "nll": split.error(predicted),
        "seconds": seconds,
    }


def compare(name: str, folds: list[Split], options: Options) -> list[Row]:
    first = folds[0]
    default = pd.DataFrame(score(estimator(split, "compact", options), split) for split in folds)
    paper = score(estimator(first, "paper", options), first)
    semi_supervised: Row = {}
    if name not in PAPER_OPTIONS:
        semi_supervised = score(estimator(first, "paper", options), first, X_unlabeled=first.X_test)
    rows = []
    for metric, (published, margin) in PUBLISHED[name].items():
        ours = default[metric]
        behind = (ours.mean() - published) * (1 if metric in ("rmse", "nll") else -1)
        row = {
            "table": name,
            "metric": metric,
            "published": published,
            "published s.e.": margin or None,
            "default": ours.mean(),
            "s.e.": ours.sem() if len(ours) > 1 else None,
            "matches": bool(behind <= margin),
            "default, first fold": ours[0],
            "paper, first fold": paper[metric],
            "with X_unlabeled": semi_supervised.get(metric),
            "published GPU s": PUBLISHED_GPU_SECONDS.get(name, 600),
            "default CPU s": default["seconds"].mean(),
            "paper CPU s": paper["seconds"],
        }
        rows.append(logged(row))
    return rows


def run(options: Options) -> Report:
    folds = {
        name: splits(name, options) for name in PUBLISHED
    }  # all first, so that a missing one fails early
    results = {name: compare(name, folds[name], options) for name in PUBLISHED}
    headline = {name: rows[0]["default"] for name, rows in results.items()}
    headline["matched"] = sum(rows[0]["matches"] for name, rows in results.items() if name != "poker_hand")
    return Report(headline, {"tables": [row for rows in results.values() for row in rows]})
