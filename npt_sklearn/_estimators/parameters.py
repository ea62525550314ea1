"""What each parameter of the estimators may be."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer_names

from .._losses import LOSSES


class _Rule(NamedTuple):
    expected: str
    holds: Callable[[Any], bool]

    def __or__(self, other: "_Rule") -> "_Rule":
        return _Rule(f"{self.expected} or {other.expected}", lambda v: self.holds(v) or other.holds(v))


def _number(expected: str, holds: Callable[[Any], bool], kind: type = Real) -> _Rule:
    return _Rule(expected, lambda v: isinstance(v, kind) and not isinstance(v, bool) and holds(v))


def _one_of(*options: str) -> _Rule:
    return _Rule(" or ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options)


def _instance(expected: str, *kinds: type) -> _Rule:
    return _Rule(expected, lambda v: isinstance(v, kinds))


def _is_callback(entry: Any) -> bool:
    """skorch takes a callback or its class, alone or as a (name, callback) pair."""
    return hasattr(entry[-1] if isinstance(entry, list | tuple) and entry else entry, "on_epoch_end")


def _is_scorer(value: Any) -> bool:
    """A metric, such as f1_score, is none: it takes labels, where a scorer takes an estimator."""
    if isinstance(value, str):
        return value in get_scorer_names()
    return callable(value) and not (
        inspect.isfunction(value) and value.__module__.startswith("sklearn.metrics.")
    )


_AUTO = _one_of("auto")
_NONE = _instance("None", type(None))
_BOOL = _instance("True or False", bool, np.bool_)
_COUNT = _number("a whole number from 1", lambda v: v >= 1, Integral)
_POSITIVE = _number("a number above 0", lambda v: 0 < v < math.inf)
_SHARE = _number("a number from 0 to 1", lambda v: 0 <= v <= 1)
_PART = _number("a number from 0 to below 1", lambda v: 0 <= v < 1)
_COLUMNS = _Rule(
    "a list of names, positions or booleans", lambda v: np.iterable(v) and not isinstance(v, str | Mapping)
)

_RULES = {
    "architecture": _one_of("compact", "paper"),
    "effort": _POSITIVE,
    "n_estimators": _COUNT | _AUTO,
    "embedding_dim": _COUNT | _AUTO,
    "n_layers": _number("an even number from 2", lambda v: v >= 2 and v % 2 == 0, Integral) | _AUTO,
    "n_heads": _COUNT | _AUTO,
    "dropout": _PART | _AUTO,
    "n_inducing": _COUNT | _NONE,
    "p_feature": _PART | _AUTO,
    "p_target": _SHARE | _AUTO,
    "feature_loss_weight": _SHARE | _AUTO,
    "max_steps": _COUNT | _AUTO,
    "batch_size": _COUNT | _AUTO,
    "learning_rate": _POSITIVE | _AUTO,
    "weight_decay": _number("a number from 0", lambda v: 0 <= v < math.inf) | _AUTO,
    "optimizer": _one_of("muon", "adamw", "lamb", "auto"),
    "validation_fraction": _PART,
    "validation_split": _one_of("random", "last"),
    "max_time": _POSITIVE | _NONE,
    "max_context": _COUNT | _AUTO,
    "transductive": _BOOL,
    "categorical_features": _COLUMNS | _AUTO,
    "text_features": _COLUMNS | _AUTO,
    "loss": _one_of(*LOSSES),
    "tweedie_power": _number("a number from 1 to 2", lambda v: 1 <= v <= 2),
    "scoring": _Rule("a scorer, a name from sklearn.metrics.get_scorer_names()", _is_scorer) | _NONE,
    "class_weight": _instance("a dict from labels to weights", Mapping) | _one_of("balanced") | _NONE,
    "device": _instance("a string such as 'auto', 'cpu' or 'cuda:0'", str),
    "precision": _one_of("float32", "bfloat16", "float64", "auto"),
    "n_jobs": _number("a whole number other than 0", lambda v: v != 0, Integral) | _NONE,
    "warm_start": _BOOL,
    "random_state": _number("a whole number from 0 to 2**32 - 1", lambda v: 0 <= v < 2**32, Integral)
    | _instance("a RandomState", np.random.RandomState)
    | _NONE,
    "verbose": _number("0, 1", lambda v: v >= 0, Integral) | _BOOL,
    "skorch_callbacks": _Rule(
        "a list of skorch callbacks", lambda v: isinstance(v, list | tuple) and all(map(_is_callback, v))
    )
    | _NONE,
}


def check_parameters(params: Mapping[str, Any]) -> None:
    """Report all mistakes together. Parameters that a subclass has added are its own to check."""
    mistakes = [
        f"{name} must be {_RULES[name].expected}, got {value!r}."
        for name, value in params.items()
        if name in _RULES and not _RULES[name].holds(value)
    ]
    if mistakes:
        raise ValueError(" ".join(mistakes))
