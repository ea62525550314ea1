"""How much a model relies on other rows."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.metrics import root_mean_squared_error
from sklearn.utils import Bunch, check_random_state

from .._estimators.base import check_fitted
from .._estimators.classifier import NPTClassifier
from .._estimators.regressor import NPTRegressor
from .._networks.rows import Rows
from .._table.stored import StoredTable


def row_corruption(
    estimator: NPTClassifier | NPTRegressor, X: Any, y: Any, *, n_repeats: int = 3, random_state: Any = None
) -> Bunch:
    """How much a fitted model relies on other rows: the test of Kossen et al. (2021, section 4.3).

    Each column of the context, the labels included, is shuffled on its own. That keeps every column's
    distribution, and destroys what a row has to tell. The rows of `X` stay whole, and do not see each other.

    Parameters
    ----------
    estimator : NPTClassifier or NPTRegressor
        A fitted one.
    X, y : table and labels
        Rows that it was not fitted on.
    n_repeats : int, default=3
        How many shuffles to score.
    random_state : int, RandomState or None, default=None
        Seeds the shuffles.

    Returns
    -------
    Bunch
        `clean_error` (log loss or RMSE), `corrupted_errors` with one for each repeat, and `increase`: their
        mean over the clean error, less 1. It is near 0 for a model that ignores other rows.
    """
    check_fitted(estimator, NPTClassifier, NPTRegressor)
    if not isinstance(n_repeats, Integral) or n_repeats < 1:
        raise ValueError(f"n_repeats must be a whole number from 1, got {n_repeats!r}.")
    model, rng = estimator._model, check_random_state(random_state)

    def error(context: StoredTable) -> float:
        answers = model.with_table(context).predict(source, options._replace(transductive=False))
        if isinstance(estimator, NPTRegressor):
            return float(root_mean_squared_error(y, estimator._decode(answers)))
        return float(model.encoder.target.errors(torch.from_numpy(answers), torch.from_numpy(truth)).mean())

    with estimator._predicting() as options:
        source, truth = estimator._source(X), model.encoder.encode(estimator._frame(X), y).labels.numpy()
        clean = error(model.table)
        corrupted = np.array([error(_shuffle_columns(model.table, rng)) for _ in range(n_repeats)])
    increase = 0.0 if corrupted.mean() == clean else float(corrupted.mean() / clean - 1)
    return Bunch(clean_error=clean, corrupted_errors=corrupted, increase=increase)


def _shuffle_columns(table: StoredTable, rng: np.random.RandomState) -> StoredTable:
    """A row's weight may come from its class, so it moves with the label."""

    def shuffled(cells: torch.Tensor) -> torch.Tensor:
        orders = torch.from_numpy(rng.random_sample(cells.shape[:2]).argsort(0))
        return cells[orders, torch.arange(cells.shape[1])]

    rows, order = table.rows, torch.from_numpy(rng.permutation(len(table)))
    features = {name: shuffled(tensor) for name, tensor in rows.tensors.items() if name != "labels"}
    rows = Rows(labels=rows.labels[order], **features)
    return replace(table, rows=rows, weights=table.weights[order])
