"""Fit, time and score one model on one fold."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from . import inputs
from .datasets import Dataset
from .group_by import group_by
from .models import Model
from .scoring import by_class


@dataclass(frozen=True)
class Outcome:
    """``measures`` has the scores, times, threads and device; ``predictions`` has a line per test row."""

    measures: dict[str, Any]
    predictions: pd.DataFrame


def evaluate(model: Model, dataset: Dataset, fold: int, threads: int | None = 1) -> Outcome:
    """Train on the fold's training rows and score its test rows. Preparing the input is not timed."""
    train, test = dataset.folds[fold]
    X_train, X_test = dataset.X.iloc[train], dataset.X.iloc[test]
    measures: dict[str, Any] = {}
    if dataset.child_columns and not model.is_ours:
        with stopwatch(measures, "fit"):  # It counts, since our own fit includes the pooling.
            X_train, X_test = group_by(X_train, X_test, dataset.child_columns)
    X_train, X_test = model.prepare(X_train, X_test)
    y_train = dataset.labels(train)
    if numbered := dataset.is_classification and model.module == "xgboost":  # It takes no names of classes.
        names, y_train = np.unique(y_train, return_inverse=True)
    estimator = model.build(dataset.is_classification, threads)
    X_train, y_train, extras = _fit_arguments(model, dataset, train, X_train, y_train)
    if model.semi_supervised:
        extras["X_unlabeled"] = X_test
    # CatBoost would predict on all cores, whatever it was fitted on.
    options = {"thread_count": threads} if model.module == "catboost" and threads else {}

    finish_importing_torch()
    with limited_threads(threads):
        with stopwatch(measures, "fit"):
            estimator.fit(X_train, y_train, **extras)
        with stopwatch(measures, "predict"):
            answers = dataset.ask(estimator, X_test, **options)

    if dataset.is_classification:
        columns = names[estimator.classes_] if numbered else estimator.classes_
        answers = by_class(answers, columns, dataset.y.cat.categories)
    scores, predictions = dataset.score(fold, answers)
    predictions.insert(0, "row", test)
    measures["threads"] = model.params.get(model.threads_param or "", threads or "default")
    measures["device"] = _device(estimator)
    return Outcome(scores | measures, predictions)


def over_folds(model: Model, dataset: Dataset) -> pd.Series:
    """The mean of each score and time over the dataset's folds."""
    folds = pd.DataFrame(evaluate(model, dataset, fold).measures for fold in range(len(dataset.folds)))
    return folds.mean(numeric_only=True)


def _fit_arguments(
    model: Model, dataset: Dataset, train: np.ndarray, X: pd.DataFrame, y: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray, dict[str, Any]]:
    extras: dict[str, Any] = {}
    if model.is_ours and dataset.groups is not None:
        extras["groups"] = dataset.groups[train]
    if model.module == "catboost":
        extras["cat_features"] = inputs.categorical_columns(X)
    if model.stopping_share:
        held = _stopping_rows(dataset, train, y, model.stopping_share, model.params["random_state"])
        extras["eval_set"] = X[held], y[held]
        if dataset.weights is not None:  # CatBoost takes these rows' weights only in a Pool.
            from catboost import Pool

            weights = dataset.weights[train[held]]
            extras["eval_set"] = Pool(X[held], y[held], extras["cat_features"], weight=weights)
        X, y, train = X[~held], y[~held], train[~held]
    if dataset.weights is not None:
        extras["sample_weight"] = dataset.weights[train]
    return X, y, extras


def _stopping_rows(dataset: Dataset, train: np.ndarray, y: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of the newest rows, of whole groups, or else of random rows, but never a class's only one."""
    if dataset.groups is not None and not dataset.in_time_order:
        groups = np.random.default_rng(seed).permutation(np.unique(dataset.groups[train]))
        return np.isin(dataset.groups[train], groups[:: round(1 / share)])
    strata = pd.Series(y if dataset.is_classification else 0, index=range(len(y)))
    shuffled = strata.sample(frac=1, random_state=seed)
    place = shuffled.groupby(shuffled).cumcount().sort_index().to_numpy()
    held = np.floor((place + 1) * share) > np.floor(place * share)
    return np.sort(held) if dataset.in_time_order else held


@contextmanager
def stopwatch(into: dict[str, Any], name: str) -> Iterator[None]:
    """Add the block's wall seconds to ``{name}_s``, and its CPU seconds to ``{name}_cpu_s``."""
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    into[f"{name}_s"] = round(into.get(f"{name}_s", 0) + time.perf_counter() - wall, 6)
    into[f"{name}_cpu_s"] = round(into.get(f"{name}_cpu_s", 0) + time.process_time() - cpu, 6)


@contextmanager
def limited_threads(threads: int | None) -> Iterator[None]:
    """Set the threads of OpenMP, BLAS and, if it is loaded, torch. None leaves them as they are."""
    with ExitStack() as stack:
        if threads and (torch := sys.modules.get("torch")):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        stack.enter_context(threadpool_limits(threads))
        yield


def finish_importing_torch() -> None:
    """A process's first optimiser imports for seconds, which no fit should be charged for."""
    if torch := sys.modules.get("torch"):
        torch.optim.SGD([torch.zeros(1)])


def _device(estimator: Any) -> str:
    """Where the estimator says that it ran. A torch model that leaves this open takes a GPU if it can."""
    holder = getattr(estimator, "net_", estimator)
    if not hasattr(holder, "device"):
        return "cpu"
    if holder.device not in (None, "auto"):
        return str(holder.device)
    torch = sys.modules.get("torch")
    boosted = hasattr(estimator, "get_booster")
    return "cuda" if torch and not boosted and torch.cuda.is_available() else "cpu"
