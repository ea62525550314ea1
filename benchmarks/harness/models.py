"""The models that can be benchmarked, and how each is built."""

import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

from . import InputError, inputs
from .inputs import InputForm

SUFFIXES = {True: "Classifier", False: "Regressor"}


@dataclass(frozen=True)
class Model:
    """A recipe. ``module`` has the class ``stem``, or ``stem`` followed by Classifier and Regressor."""

    name: str
    module: str
    stem: str
    prepare: InputForm
    params: Mapping[str, Any] = field(default_factory=dict)
    classifier_params: Mapping[str, Any] = field(default_factory=dict)
    threads_param: str | None = None
    numbered_labels: bool = False
    semi_supervised: bool = False
    regressor: str | None = None  # the regressor's class, where `stem` names the classifier's
    stopping_share: float = 0.0  # of the training rows, which become the `eval_set` of early stopping

    @property
    def is_ours(self) -> bool:
        return self.module == "npt_sklearn"

    @property
    def is_pair(self) -> bool:
        return all(hasattr(_import(self.module), self.stem + suffix) for suffix in SUFFIXES.values())

    def for_time_order(self) -> "Model":
        """Ours validates on the newest rows, and lets no test row see a later one."""
        defaults = {"validation_split": "last", "transductive": False} if self.is_ours else {}
        return replace(self, params={**defaults, **self.params})

    def with_seed(self, seed: int) -> "Model":
        """A model that draws nothing at random stays as it is."""
        if "random_state" not in self.params:
            return self
        return replace(self, params={**self.params, "random_state": seed})

    def estimator_class(self, classification: bool) -> type:
        name = self.stem + SUFFIXES[classification] if self.is_pair else self.stem
        name = self.regressor if self.regressor and not classification else name
        if not hasattr(_import(self.module), name):
            raise InputError(f"{self.module} has no class {name}, nor {name}Classifier and {name}Regressor.")
        return getattr(_import(self.module), name)

    def settings(self, classification: bool, threads: int = 1) -> dict[str, Any]:
        """The constructor's arguments."""
        threading = {self.threads_param: threads} if self.threads_param else {}
        return {**threading, **(self.classifier_params if classification else {}), **self.params}

    def build(self, classification: bool, threads: int = 1) -> Any:
        """A new, unfitted estimator. Pass it the features that ``prepare`` returns."""
        return self.estimator_class(classification)(**self.settings(classification, threads))

    def handles(self, classification: bool) -> bool:
        """False for a lone classifier on a regression task, and the reverse."""
        if self.is_pair or self.regressor:
            return True
        estimator = self.build(classification)
        if hasattr(estimator, "__sklearn_tags__") and (is_classifier(estimator) or is_regressor(estimator)):
            return is_classifier(estimator) == classification
        return hasattr(estimator, "predict_proba") == classification

    def check(self) -> None:
        """Raise now for a missing package or a misspelt parameter, rather than in every fit."""
        problems = []
        for classification in SUFFIXES:
            try:
                self.build(classification)
            except TypeError as error:
                problems.append(error)
        if len(problems) == len(SUFFIXES):
            raise InputError(f"{self.name} cannot be built: {problems[0]}. Check its parameters.")


SEED = {"random_state": 0}
QUIET = {**SEED, "verbose": False, "allow_writing_files": False}
STOPPED = {**QUIET, "learning_rate": 0.06, "iterations": 2000, "early_stopping_rounds": 50}
STOPPING_SHARE = 1 / 7
BUILT_IN = {
    model.name: model
    for model in (
        Model("npt", "npt_sklearn", "NPT", inputs.raw, SEED, threads_param="n_jobs"),
        Model("npt-paper", "npt_sklearn", "NPT", inputs.raw, SEED, threads_param="n_jobs"),
        Model("hgb", "sklearn.ensemble", "HistGradientBoosting", inputs.coded_255, SEED),
        Model(
            "random-forest", "sklearn.ensemble", "RandomForest", inputs.coded, SEED, threads_param="n_jobs"
        ),
        Model("catboost", "catboost", "CatBoost", inputs.gaps_as_levels, QUIET, threads_param="thread_count"),
        Model(
            "catboost-prepared", "catboost", "CatBoost", inputs.prepared, QUIET, threads_param="thread_count"
        ),
        Model(
            "xgboost",
            "xgboost",
            "XGB",
            inputs.coded,
            {**SEED, "enable_categorical": True},
            threads_param="n_jobs",
            numbered_labels=True,
        ),
        Model("lightgbm", "lightgbm", "LGBM", inputs.coded, {**SEED, "verbose": -1}, threads_param="n_jobs"),
        Model(
            "realmlp",
            "pytabkit",
            "RealMLP_TD_",
            inputs.filled,
            SEED,
            # Its defaults aim at accuracy; these suit log loss.
            classifier_params={"val_metric_name": "cross_entropy", "use_ls": False},
            threads_param="n_threads",
        ),
        Model(
            "catboost-stopped",
            "catboost",
            "CatBoost",
            inputs.gaps_as_levels,
            STOPPED,
            threads_param="thread_count",
            stopping_share=STOPPING_SHARE,
        ),
        Model(
            "linear",
            "sklearn.linear_model",
            "LogisticRegressionCV",
            inputs.one_hot_with_gaps,
            classifier_params={"scoring": "neg_log_loss", "max_iter": 1000},
            regressor="RidgeCV",
        ),
        Model(
            "catboost-prepared-stopped",
            "catboost",
            "CatBoost",
            inputs.prepared,
            STOPPED,
            threads_param="thread_count",
            stopping_share=STOPPING_SHARE,
        ),
    )
}


def get_model(name: str, /, **params: Any) -> Model:
    """A built-in model or ``package:Class``, with these constructor arguments on top of its defaults.

    Our own models also take ``semi_supervised=True``, which passes the test features to ``fit``.
    """
    if name == "npt-paper":
        params["architecture"] = "paper"
    model = BUILT_IN.get(name) or _other_model(name, params)
    if model.is_ours:
        model = replace(model, semi_supervised=bool(params.pop("semi_supervised", False)))
    return replace(model, params={**model.params, **params})


def _other_model(name: str, params: Mapping[str, Any]) -> Model:
    module, _, stem = name.partition(":")
    if not stem.isidentifier() or not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"Unknown model {name!r}. Choose from {', '.join(BUILT_IN)}, or give package:Class.")
    model = Model(name, module, stem, inputs.one_hot, params)
    model.check()
    accepted = inspect.signature(model.estimator_class(True)).parameters
    try:
        takes_gaps = get_tags(model.build(True)).input_tags.allow_nan
    except (AttributeError, TypeError):  # no scikit-learn tags
        takes_gaps = False
    form = inputs.raw if model.is_ours else inputs.coded if takes_gaps else inputs.one_hot
    return replace(model, prepare=form, params=SEED if "random_state" in accepted else {})


def _import(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if module == "npt_sklearn":
            fix = 'In a clone of the project, run: pip install ".[benchmark]"'
        else:
            fix = f"Install it (pip install {module.partition('.')[0]}), or put its folder on PYTHONPATH."
        raise InputError(f"Cannot import {module} ({error}). {fix}") from error
