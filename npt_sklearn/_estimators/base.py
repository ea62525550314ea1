"""What all the estimators share: their parameters, their fitted attributes, and pickling."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._encoding.frames import frame_by_name
from .._format.file import model_state, write_file
from .._format.upgrade import upgrade, upgrade_parameters
from .._hardware import Hardware, is_present, resolve_device, torch_settings
from .._model.model import FittedModel, PredictOptions
from .._model.predictor import LazyRows
from .._packing import pickling
from .._progress import showing_progress
from .._saved import restore
from .._table.inputs import FitInputs
from .._targets.target import NoTarget, Target
from .._warnings import warn
from .parameters import check_parameters

if TYPE_CHECKING:  # skorch is imported only when it is needed, which it is not for serving
    from .._training.net import NPTNet

Auto = Literal["auto"]

# `_adopt` derives these from the model, so a pickle leaves them out.
_FITTED = {
    "_model",
    "best_score_",
    "classes_",
    "column_kinds_",
    "entity_features_",
    "feature_names_in_",
    "history_",
    "n_features_in_",
    "n_steps_",
    "net_",
    "series_features_",
    "settings_",
}


@dataclass(kw_only=True, eq=False, repr=False)
class BaseNPT(BaseEstimator):
    architecture: Literal["compact", "paper"] = "compact"
    n_estimators: int | Auto = "auto"
    embedding_dim: int | Auto = "auto"
    n_layers: int | Auto = "auto"
    n_heads: int | Auto = "auto"
    dropout: float | Auto = "auto"
    n_inducing: int | None = None
    p_feature: float | Auto = "auto"
    max_steps: int | Auto = "auto"
    batch_size: int | Auto = "auto"
    learning_rate: float | Auto = "auto"
    weight_decay: float | Auto = "auto"
    optimizer: Literal["muon", "adamw", "lamb", "auto"] = "auto"
    validation_fraction: float = 0.1
    validation_split: Literal["auto", "random", "last"] = "auto"
    max_time: float | None = None
    max_context: int | Auto = "auto"
    transductive: bool = True
    categorical_features: Any = "auto"
    device: str = "auto"
    precision: Literal["float32", "bfloat16", "float64", "auto"] = "auto"
    n_jobs: int | None = None
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0
    skorch_callbacks: list[Any] | None = None
    effort: float = 1.0
    time_feature: Any = "auto"
    known_ahead: Any = None

    _targets: ClassVar[Any] = NoTarget  # The kinds of target that its model may have.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, without pickle, for `npt_sklearn.load` to read.

        The file contains the training rows, so share it only with those who may see them.
        """
        check_is_fitted(self)
        params = self._own_params()
        if params.pop("skorch_callbacks"):
            warn("save leaves out skorch_callbacks, which are code. Set them again after load.", UserWarning)
        if callable(params.get("scoring")):
            warn("save leaves out scoring, which is code. Set it again to refit.", UserWarning)
            params["scoring"] = None
        if callable(params.get("loss")):
            warn("save leaves out loss, which is code. Set it again to refit.", UserWarning)
            params["loss"] = "squared_error"
        with self._running(self._model.network.device):
            dtype = torch.float64 if self.precision == "float64" else torch.float32
            model = self._model.each_changed(lambda each: each.with_regions(self._max_context(each), dtype))
        write_file(path, self._own_class().__name__, params, model)

    def _fit(self, X: Any, *arguments: Any) -> Self:
        """Nothing is stored until the last line, so a fit that fails leaves the estimator as it was."""
        from .._fitting import fit

        params = self._own_params()
        check_parameters(params)
        earlier = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
        inputs = FitInputs.read(frame_by_name(X, self.column_kinds_) if earlier else X, *arguments)
        # A stand-in takes the names of a fresh fit, to check them without storing them.
        named = self if earlier else BaseEstimator()
        validate_data(named, inputs.frame, skip_check_array=True, reset=not earlier)
        with self._running(resolve_device(self.device)):
            model, net = fit(inputs, params, self._target(inputs, earlier), earlier)
            if self.max_time is None:  # or else it is left to the first prediction
                model.predictor(self._options(model)).warm_up()
        return self._adopt(model, net)

    def _target(self, inputs: FitInputs, earlier: FittedModel | None) -> Target:
        return NoTarget()

    def _adopt(self, model: FittedModel, net: "NPTNet | None" = None) -> Self:
        self._model, self.settings_ = model, model.settings
        self.__dict__.pop("net_", None)
        if net is not None:
            self.net_ = net
        self.history_ = [dict(epoch) for epoch in model.history]
        self.n_steps_ = model.history[-1]["step"]
        self.column_kinds_ = model.encoder.features.kinds
        self.n_features_in_ = len(self.column_kinds_)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in self.column_kinds_):
            self.feature_names_in_ = np.array(list(self.column_kinds_), dtype=object)
        if model.encoder.target.n_outputs:
            history, names = model.encoder.history, model.encoder.features.names
            self.series_features_ = [names[j] for j in history.keys] if history else None
            self.entity_features_ = [names[j] for j in model.entity_keys] or None
        self.best_score_ = model.best_score
        if hasattr(model.encoder.target, "classes"):
            self.classes_ = model.encoder.target.classes
        return self

    def _with_model(self, model: FittedModel) -> Self:
        """A shallow copy around another model. `clone` would fail on a callback that holds an open file."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other._adopt(model)

    def _options(self, model: FittedModel) -> PredictOptions:
        hardware = Hardware.resolve(self.device, self.precision, training=False)
        return PredictOptions(hardware, self.transductive, self._max_context(model))

    def _max_context(self, model: FittedModel) -> int:
        return model.settings.max_context if self.max_context == "auto" else int(self.max_context)

    @contextmanager
    def _predicting(self) -> Iterator[PredictOptions]:
        """The setting of every call on a fitted estimator."""
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slow, beside one row
            check_is_fitted(self)
        live = ("device", "precision", "transductive", "max_context", "n_jobs")
        check_parameters({name: getattr(self, name) for name in live})
        options = self._options(self._model)
        with self._running(options.hardware.device):
            yield options

    @contextmanager
    def _running(self, device: torch.device) -> Iterator[None]:
        """The rows of "paper" all attend to each other, so its work cannot be cut into pieces."""
        in_pieces = self.architecture != "paper"
        with torch_settings(self.n_jobs, device, in_pieces), showing_progress(bool(self.verbose)):
            yield

    def _ask(self, X: Any, question: Callable[[FittedModel, LazyRows, PredictOptions], Any]) -> Any:
        with self._predicting() as options:
            return self._model.ask(self._frame(X), lambda model, source: question(model, source, options))

    def _source(self, X: Any) -> LazyRows:
        return self._model.source(self._frame(X))

    def _frame(self, X: Any) -> pd.DataFrame:
        frame = frame_by_name(X, self.column_kinds_)
        if frame.columns.tolist() == list(self.column_kinds_):
            return frame
        try:
            return validate_data(self, frame, skip_check_array=True, reset=False)
        except ValueError as error:
            if set(frame.columns) != set(self.column_kinds_):
                raise
            # scikit-learn names absent and new columns, but not those that have moved.
            moved = [now for now, before in zip(frame, self.column_kinds_, strict=True) if now != before]
            raise ValueError(f"{error}Out of place: {moved}") from None

    def _own_class(self) -> Any:
        """Ours, also for a user's subclass, whose parameters may be more or fewer."""
        return next(cls for cls in type(self).__mro__ if cls.__module__.startswith(f"{__package__}."))

    def _own_params(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self._own_class())}

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in self.__dict__.items() if name not in _FITTED}
        if self.__sklearn_is_fitted__():
            with pickling():
                state["_model"] = model_state(self._model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        given = {name: value for name, value in state.items() if name != "_model"}
        self.__dict__.update(upgrade_parameters(given, self._own_class()._get_param_names()))
        if "_model" in state:
            with pickling(), torch_settings(None):
                self._adopt(restore(FittedModel, upgrade(state["_model"])))
            if str(self.device).startswith("cuda") and not is_present(torch.device(self.device)):
                warn(f"There is no {self.device} here, so the model will run on the CPU.", UserWarning)
                self.device = "cpu"

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def check_fitted(estimator: Any, *kinds: type) -> None:
    if not isinstance(estimator, kinds):
        expected = " or ".join(kind.__name__ for kind in kinds).replace("BaseNPT", "an NPT estimator")
        advice = " From a Pipeline, pass the last step, and X as the earlier steps transform it."
        advice = "" if isinstance(estimator, BaseNPT) else advice
        raise TypeError(f"Expected {expected}, got {type(estimator).__name__}.{advice}")
    check_is_fitted(estimator)
