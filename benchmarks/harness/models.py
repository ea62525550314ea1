"""The models that can be benchmarked, and how each is built."""

import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

from . import InputError, inputs
from .datasets import Dataset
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
    semi_supervised: bool = False
    regressor: str | None = None  # It names the regressor's class, where `stem` names the classifier's.
    stopping_share: float = 0.0  # This share of the training rows becomes the `eval_set` of early stopping.
    only_for: str | None = None  # It is the `Dataset.task` of a peer that is made for one.
    needs: tuple[str, ...] = ()  # These are the libraries that a class of the harness wraps.

    @property
    def is_ours(self) -> bool:
        return self.module == "npt_sklearn"

    @property
    def is_pair(self) -> bool:
        return all(hasattr(_import(self.module), self.stem + suffix) for suffix in SUFFIXES.values())

    def for_dataset(self, dataset: Dataset) -> "Model":
        """In time order, ours validates on the newest rows, and lets no test row see a later one."""
        if not self.is_ours:
            return self
        if dataset.task == "panel":
            return replace(self, params={"time_feature": "date", **self.params})
        defaults = {"validation_split": "last", "transductive": False} if dataset.in_time_order else {}
        model = replace(self, params={**defaults, **self.params})
        return (
            replace(model, stem="NPTSurvival", only_for="survival") if dataset.task == "survival" else model
        )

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

    def settings(self, classification: bool, threads: int | None = 1) -> dict[str, Any]:
        """The constructor's arguments."""
        threading = {self.threads_param: threads} if self.threads_param and threads else {}
        return {**threading, **(self.classifier_params if classification else {}), **self.params}

    def build(self, classification: bool, threads: int | None = 1) -> Any:
        """A new, unfitted estimator. Pass it the features that ``prepare`` returns."""
        return self.estimator_class(classification)(**self.settings(classification, threads))

    def handles(self, dataset: Dataset) -> bool:
        """False for a model of another task, such as a lone classifier on a regression task."""
        classification = dataset.is_classification
        if self.only_for or dataset.task == "survival":
            return self.only_for == dataset.task
        if self.is_pair or self.regressor:
            return True
        estimator = self.build(classification)
        if hasattr(estimator, "__sklearn_tags__") and (is_classifier(estimator) or is_regressor(estimator)):
            return is_classifier(estimator) == classification
        return hasattr(estimator, "predict_proba") == classification

    def check(self) -> None:
        """Raise now for a missing package or a misspelt parameter, rather than in every fit."""
        for library in self.needs:
            _import(library)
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
LAGS = {**SEED, "n_estimators": 300, "learning_rate": 0.04, "verbose": -1}
FOREST = {**SEED, "n_estimators": 200, "min_samples_leaf": 15}
# RealMLP's defaults aim at accuracy, and these suit log loss.
FOR_LOG_LOSS = {"val_metric_name": "cross_entropy", "use_ls": False}

_threaded = partial(Model, threads_param="n_jobs")
_catboost = partial(Model, module="catboost", stem="CatBoost", params=QUIET, threads_param="thread_count")
_stopped = partial(_catboost, params=STOPPED, stopping_share=STOPPING_SHARE)
_forecaster = partial(Model, module="harness.forecasters", prepare=inputs.raw, only_for="panel")
_survival = partial(Model, module="harness.survival", only_for="survival", needs=("sksurv",))
BUILT_IN = {
    model.name: model
    for model in (
        _threaded("npt", "npt_sklearn", "NPT", inputs.raw, SEED),
        _threaded("npt-paper", "npt_sklearn", "NPT", inputs.raw, SEED),
        Model("hgb", "sklearn.ensemble", "HistGradientBoosting", inputs.coded_255, SEED),
        _threaded("random-forest", "sklearn.ensemble", "RandomForest", inputs.coded, SEED),
        _catboost("catboost", prepare=inputs.gaps_as_levels),
        _catboost("catboost-prepared", prepare=inputs.prepared),
        _stopped("catboost-stopped", prepare=inputs.gaps_as_levels),
        _stopped("catboost-prepared-stopped", prepare=inputs.prepared),
        _threaded("xgboost", "xgboost", "XGB", inputs.coded, {**SEED, "enable_categorical": True}),
        _threaded("lightgbm", "lightgbm", "LGBM", inputs.coded, {**SEED, "verbose": -1}),
        Model("realmlp", "pytabkit", "RealMLP_TD_", inputs.filled, SEED, FOR_LOG_LOSS, "n_threads"),
        Model(
            "linear",
            "sklearn.linear_model",
            "LogisticRegressionCV",
            inputs.one_hot_with_gaps,
            classifier_params={"scoring": "neg_log_loss", "max_iter": 1000},
            regressor="RidgeCV",
        ),
        _forecaster("last-season", stem="LastSeason"),
        _forecaster("ets", stem="AutoETS", needs=("statsforecast",)),
        _forecaster(
            "lightgbm-lags",
            stem="LightGBMWithLags",
            params=LAGS,
            threads_param="n_jobs",
            needs=("lightgbm", "mlforecast"),
        ),
        _survival("cox", stem="Cox", prepare=inputs.standardised, params={"alpha": 3}),
        _survival(
            "survival-forest", stem="Forest", prepare=inputs.one_hot, params=FOREST, threads_param="n_jobs"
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
            package = module.partition(".")[0].replace("sksurv", "scikit-survival")
            fix = f"Install it (pip install {package}), or put its folder on PYTHONPATH."
        raise InputError(f"Cannot import {module} ({error}). {fix}") from error
