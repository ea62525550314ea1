"""What each parameter of the estimators means, and what it may be."""

import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Hashable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer_names

from .._targets import LOSSES

_PARAMETERS = """\
architecture : {"compact", "paper"}, default="compact"
    "paper" is the published network. "compact" compresses each row before it attends between rows, which
    is faster and usually more accurate.
effort : float, default=1.0
    Scales the amount of training, and so trades time for error. It sets the automatic `max_steps`,
    `n_estimators`, `embedding_dim` and `n_layers`.
n_estimators : int or "auto", default="auto"
    The members: networks that are trained together and averaged.
embedding_dim : int or "auto", default="auto"
    The width of a cell's vector. In "compact", a row's vector is eight times as wide, and at least 64.
n_layers : int or "auto", default="auto"
    Attention blocks, half between datapoints and half between attributes. Must be even.
n_heads : int or "auto", default="auto"
    Must divide `embedding_dim`. In "compact", only the attention between attributes has several heads.
dropout : float or "auto", default="auto"
    In "compact", each member has its own rate around this one, and "auto" rises while the network overfits
    and fades while it does not.
n_inducing : int or None, default=None
    Attend between datapoints through this many inducing points, at a cost linear in the rows. "paper" only.
p_feature : float or "auto", default="auto"
    The share of feature cells that a step hides, and that the feature loss scores. With labels, "auto" in
    "compact" is 0.01 on average at first, and fades.
p_target : float or "auto", default="auto"
    The share of rows whose label a step withholds from the context. "paper" scores only those rows, and so
    refuses 0; "compact" scores all. 1 hides all labels, at prediction too.
feature_loss_weight : float or "auto", default="auto"
    The feature loss's share of the loss at the start. It falls to 0 along a cosine. With `p_feature=0`
    there is no feature loss, and this has no effect.
max_steps : int or "auto", default="auto"
    The length of the schedule. In "compact", "auto" extends it while validation improves fast. Either way,
    training ends earlier once no member still improves: in "compact", with a cool-down from the best weights.
batch_size : int or "auto", default="auto"
    Rows in a step. They attend to each other, in "compact" within blocks of about 64.
learning_rate : float or "auto", default="auto"
    The peak rate.
weight_decay : float or "auto", default="auto"
    Decoupled, and applied to weight matrices only. In "compact", "auto" fades with the dropout.
optimizer : {"auto", "muon", "adamw", "lamb"}, default="auto"
    "muon", the default of "compact", is Muon for the hidden matrices and AdamW for the rest. "lamb" is the
    paper's LAMB with Lookahead.
validation_fraction : float, default=0.1
    The share of rows that are held out, for early stopping and to weigh the read-out: the kernel models that
    are blended with the network. Beyond 5,000 rows it shrinks, so that the default holds out 500 to 2,000, or
    more for a rare class. They rejoin the context afterwards. 0 keeps the last weights, and has no read-out.
validation_split : {"auto", "random", "last"}, default="auto"
    "random" is stratified by class. "last" is for rows in time order: it holds out the newest, and trains on
    them at the end. "auto" is "last" if `time_feature` names a column whose values vary, and else "random".
    With child rows, where a time may be named only to age them, it is "last" only if series are found.
time_feature : str, int, None or "auto", default="auto"
    The name or position of the column of dates or numbers that says when a row happened. In time order,
    rows are sorted by it, however they come. With `validation_split="last"`, "auto" never reorders: it takes
    a column that rises down the table, and warns if that is in doubt. None does the same without a warning.
    With either split, the ages of child rows are counted from a column of dates that is named here.
known_ahead : list or None, default=None
    The children's date fields that may lie after their parent's time, such as a due date. Any other such date
    is not read. The name of a column of child rows stands for all its fields.
series_features : list, None or "auto", default="auto"
    In time order, the names or positions of the columns that together name a series. An empty list makes the
    table one series, and None says that rows form none. "auto" looks for the fewest columns whose values
    recur over many regular periods, with one row in each. It finds none if `groups` is given.
horizon : int or "auto", default="auto"
    How many periods ahead to learn to forecast a series. "auto" follows the season and the length of the
    history. A later row still gets an answer, and a wider interval.
max_time : float or None, default=None
    Seconds for `fit`. The schedules shrink to end in time, so such a fit is not repeatable. Reading the
    table, its IDs and its text is never cut short.
max_context : int or "auto", default="auto"
    The most training rows that one prediction attends over: in "compact" those of its own region, which
    holds at most 4,096, and in "paper" a fixed random subset. Can be changed after `fit`.
transductive : bool, default=True
    Whether the rows of one call see each other. With False, a row's answer does not depend on its batch.
    In "compact", they do only in a classifier of up to 2,048 labelled rows, if the batch has at least twice
    as many, resembles them, and does not worsen validation. Can be changed after `fit`.
categorical_features : list or "auto", default="auto"
    Names, positions or a mask of columns to read as categories, besides those that are detected.
text_features : list or "auto", default="auto"
    Names, positions or a mask of columns to read as text, besides those that are detected.
monotonic_cst : array-like, dict or None, default=None
    For each column, or by name in a dict: 1 if the answer must never fall as it rises, -1 if it must never
    rise, and 0 for no constraint. For numbers, dates, booleans and ordered categories. Of two classes, the
    answer is the probability of `classes_[1]`. Not for more classes, nor for "paper".
loss : str or callable, default="squared_error"
    "absolute_error" predicts the median, and resists outliers. "quantile" predicts the one in `quantile`.
    Three predict the mean through a log link: "poisson" for counts and rates, "gamma" for amounts above 0,
    and "tweedie" for amounts with many zeros. A function gets `(prediction, y)` as tensors in the units of
    `y`, and gives a loss for each row. A pickle keeps it, and `save` does not.
offset_feature : str, int or None, default=None
    The name or position of a column that is added to the answer on the scale of the link: the log of an
    exposure, or another model's logit. It is no feature, and `predict` needs it too. For regressors and for
    two classes, in "compact".
quantile : float or None, default=None
    Strictly between 0 and 1. Only for `loss="quantile"`.
tweedie_power : float, default=1.5
    From 1, which is Poisson, to 2, which is gamma. Only for `loss="tweedie"`.
scoring : str, scorer or None, default=None
    Picks each member's best weights on its held-out rows, in place of the loss. Of two classes,
    `classes_[1]` is the positive one. `save` keeps a name, but not a scorer.
class_weight : dict, "balanced" or None, default=None
    Weights by label, multiplied with `sample_weight`.
device : str, default="auto"
    "cpu", "cuda" or "cuda:N". "auto" takes CUDA if it is there. Can be changed after `fit`.
precision : {"auto", "float32", "bfloat16", "float64"}, default="auto"
    "bfloat16" is mixed precision. "auto" uses it only on hardware that has it, and on a CPU only to train.
n_jobs : int or None, default=None
    CPU threads during a call, -1 for all. None takes the cores that the process may use, up to torch's own
    setting. Another number of threads may round differently, and so train another model.
warm_start : bool, default=False
    Whether another `fit` continues from the current weights and keeps the current encoding.
random_state : int, RandomState or None, default=None
    An integer gives the same model each time on one CPU. Some GPU kernels add in no fixed order.
verbose : int, default=0
    1 shows progress bars.
skorch_callbacks : list or None, default=None
    Copied, shallowly, before use: find them in `net_.callbacks_`. A pickle keeps them, and `save` does not.
"""

_ATTRIBUTES = """\
n_features_in_ : int
    The number of columns in `fit`.
feature_names_in_ : ndarray of str
    Only when all column names are strings.
column_kinds_ : dict
    How each column was read: "numeric", "categorical", "date", "text", "vector", "set" or "ignored".
series_features_ : list or None
    In a supervised estimator, the columns that name a series: none for one series, and None for no series.
entity_features_ : list or None
    In a supervised estimator, the columns by which it found rows of one entity, or None if it found none.
best_score_ : float or None
    The finished model's loss on the held-out rows, in the units of `history_`. None if none were held out.
settings_ : dataclass
    The sizes and rates of the fit, under their parameters' names, with every "auto" resolved. An automatic
    `max_steps` is the most that the schedule may grow to, from `planned_steps`.
n_steps_ : int
    The training steps that were run, earlier warm starts included.
history_ : list of dict
    For each epoch: "epoch", "step", "train_loss", "dur" in seconds and, with validation, "valid_loss".
net_ : skorch.NeuralNet
    The net that did the training. Only the estimator that was fitted has it, and no loaded or copied one."""

_Estimator = TypeVar("_Estimator", bound=Any)


def documented(cls: _Estimator) -> _Estimator:
    """Fill `{parameters}` in a class's docstring with the ones that it has, and `{attributes}`."""
    names = {field.name for field in dataclasses.fields(cls)}
    entries = [entry for entry in re.split(r"\n(?=\w)", _PARAMETERS.strip()) if entry.split()[0] in names]
    template = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = template.replace("{parameters}", "\n".join(entries)).replace("{attributes}", _ATTRIBUTES)
    return cls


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


def _is_column(value: Any) -> bool:
    return isinstance(value, Hashable) and not isinstance(value, bool | np.bool_)


def _are_callbacks(value: Any) -> bool:
    """skorch takes a callback or its class, alone or as a (name, callback) pair."""
    if not isinstance(value, list | tuple):
        return False
    callbacks = (entry[-1] if isinstance(entry, list | tuple) and entry else entry for entry in value)
    return all(hasattr(each, "on_epoch_end") for each in callbacks)


def _is_scorer(value: Any) -> bool:
    """A metric, such as f1_score, is none: it takes labels, where a scorer takes an estimator."""
    if isinstance(value, str):
        return value in get_scorer_names()
    is_metric = inspect.isfunction(value) and value.__module__.startswith("sklearn.metrics.")
    return callable(value) and not is_metric


def _are_directions(value: Any) -> bool:
    if isinstance(value, pd.Series) and value.index.dtype.kind != "i":  # its names would be ignored
        return False
    directions = value.values() if isinstance(value, Mapping) else value
    return np.iterable(value) and all(isinstance(each, Real) and each in (-1, 0, 1) for each in directions)


_AUTO = _one_of("auto")
_NONE = _instance("None", type(None))
_BOOL = _instance("True or False", bool, np.bool_)
_COUNT = _number("a whole number from 1", lambda v: v >= 1, Integral)
_POSITIVE = _number("a number above 0", lambda v: 0 < v < math.inf)
_SHARE = _number("a number from 0 to 1", lambda v: 0 <= v <= 1)
_PART = _number("a number from 0 to below 1", lambda v: 0 <= v < 1)
_SEED = _number("a whole number from 0 to 2**32 - 1", lambda v: 0 <= v < 2**32, Integral)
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
    "validation_split": _one_of("auto", "random", "last"),
    "series_features": _COLUMNS | _Rule("one name, 'auto'", _is_column) | _NONE,
    "horizon": _COUNT | _AUTO,
    "time_feature": _Rule("the name or position of one column, 'auto'", _is_column) | _NONE,
    "known_ahead": _COLUMNS._replace(expected="a list of the children's fields") | _NONE,
    "max_time": _POSITIVE | _NONE,
    "max_context": _COUNT | _AUTO,
    "transductive": _BOOL,
    "categorical_features": _COLUMNS | _AUTO,
    "text_features": _COLUMNS | _AUTO,
    "monotonic_cst": _Rule("1, -1 or 0 for each column, or a dict of those by name", _are_directions) | _NONE,
    "loss": _one_of(*LOSSES) | _Rule("a function of (prediction, y)", callable),
    "offset_feature": _Rule("the name or position of one column", _is_column) | _NONE,
    "quantile": _number("a number strictly between 0 and 1", lambda v: 0 < v < 1) | _NONE,
    "tweedie_power": _number("a number from 1 to 2", lambda v: 1 <= v <= 2),
    "scoring": _Rule("a scorer, a name from sklearn.metrics.get_scorer_names()", _is_scorer) | _NONE,
    "class_weight": _instance("a dict from labels to weights", Mapping) | _one_of("balanced") | _NONE,
    "device": _instance("a string such as 'auto', 'cpu' or 'cuda:0'", str),
    "precision": _one_of("float32", "bfloat16", "float64", "auto"),
    "n_jobs": _number("a whole number other than 0", lambda v: v != 0, Integral) | _NONE,
    "warm_start": _BOOL,
    "random_state": _SEED | _instance("a RandomState", np.random.RandomState) | _NONE,
    "verbose": _number("0, 1", lambda v: v >= 0, Integral) | _BOOL,
    "skorch_callbacks": _Rule("a list of skorch callbacks", _are_callbacks) | _NONE,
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
