"""Scores of predictions. Probabilities are frames whose columns are named after the classes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score, roc_auc_score, root_mean_squared_error

SMALLEST_PROBABILITY = 1e-7


def by_class(probabilities: ArrayLike, columns: Sequence[object], classes: Sequence[str]) -> pd.DataFrame:
    """Name a model's ``columns`` (its ``classes_``) and reorder them. A class it never saw gets 0."""
    frame = pd.DataFrame(np.asarray(probabilities, dtype=float), columns=[str(name) for name in columns])
    if unknown := sorted(set(frame.columns) - set(classes)):
        raise ValueError(
            f"The model's classes_ has {unknown}, which are not among the labels {list(classes)}."
        )
    values = frame.to_numpy()
    if not (values >= 0).all() or not np.allclose(values.sum(axis=1), 1, atol=1e-2):
        raise ValueError("predict_proba returned rows that have NaN, are negative or do not sum to 1.")
    return frame.reindex(columns=list(classes), fill_value=0.0)


def score(
    y: ArrayLike, predicted: pd.DataFrame | np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """``log_loss``, ``accuracy`` and ``roc_auc`` of a frame of probabilities; else ``rmse`` and ``r2``."""
    if not isinstance(predicted, pd.DataFrame):
        metrics = {"rmse": root_mean_squared_error, "r2": r2_score}
        return {name: float(metric(y, predicted, sample_weight=weights)) for name, metric in metrics.items()}
    probabilities = predicted.to_numpy()
    truth = predicted.columns.get_indexer(np.asarray(y).astype(str))
    if len(truth) != len(probabilities) or (truth < 0).any():
        raise ValueError("The probabilities need a row for each label and a column for each class.")
    of_truth = probabilities[np.arange(len(truth)), truth]
    present = np.unique(truth)
    area = partial(roc_auc_score, sample_weight=weights)
    areas = [area(truth == k, probabilities[:, k]) for k in present if len(present) > 1]
    return {
        "log_loss": float(np.average(-np.log(of_truth.clip(SMALLEST_PROBABILITY, 1)), weights=weights)),
        "accuracy": float(np.average(probabilities.argmax(axis=1) == truth, weights=weights)),
        "roc_auc": float(np.mean(areas)) if areas else np.nan,
    }


def error(y: ArrayLike, predicted: pd.DataFrame | np.ndarray) -> float:
    """The score by which models are compared: log loss or RMSE."""
    return score(y, predicted)["log_loss" if isinstance(predicted, pd.DataFrame) else "rmse"]
