"""NPTSurvival."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._encoding.arrays import check_weights
from .._model.model import FittedModel
from .._table.inputs import FitInputs
from .._targets.survival import Survival, read_survival
from .parameters import documented
from .supervised import SupervisedNPT

COMPARED_ROWS = 1_024
MAX_LATER_SHARE = 0.1  # In a warm start, at most this share of the events may come after the curves' end.


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class NPTSurvival(SupervisedNPT):
    """A Non-Parametric Transformer that predicts when an event will happen, from times that may be censored.

    `y` is scikit-survival's structured array, or two columns: whether the event was seen, and the time.
    A 1 in `monotonic_cst` means that the risk never falls as the column rises.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> times = np.exp(-X[:, 0])
    >>> model = NPTSurvival(max_steps=50, random_state=0).fit(X, np.c_[times < 2, times.clip(max=2)])
    >>> model.predict_survival_function(X[:3], times=[0.5, 1.0]).shape
    (3, 2)
    """

    _targets = Survival

    def predict(self, X: Any) -> np.ndarray:
        """Each row's risk, from 0 to 1. It is higher for a sooner event."""
        answers = self._ask(X, FittedModel.predict)
        return self._survival.decode(answers)

    def predict_survival_function(self, X: Any, times: Any) -> np.ndarray:
        """The chance that each row's event comes after each time, of shape (rows, times).

        A curve is 1 at time 0, never rises, and stays level after the last event of the training rows.
        """
        answers = self._ask(X, FittedModel.predict)
        return np.minimum(np.exp(np.log(answers) @ self._survival.curve_matrix(_check_times(times))), 1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance: the share of comparable pairs whose sooner event has the higher risk.

        A pair weighs as much as the product of its rows' weights.
        """
        return concordance(*read_survival(y), self.predict(X), sample_weight)

    def to_onnx(self, path: str | os.PathLike[str], X: Any = None, times: Any = None) -> None:
        """Write the model as one ONNX file, with the output `risk`, of shape (rows, 1).

        The file holds the training rows, rescaled, so share it only with those who may see them.

        Parameters
        ----------
        path : str or Path
            The file to write.
        X : table, optional
            Needed if the model reads IDs, of which it keeps only hashes: the file lists those in this table.
        times : list of float, optional
            Those of one more output, `survival`, of shape (rows, times).
        """
        self._to_onnx(path, X, None if times is None else _check_times(times))

    @property
    def _survival(self) -> Survival:
        assert isinstance(self._model.encoder.target, Survival)
        return self._model.encoder.target

    def _target(self, inputs: FitInputs, earlier: FittedModel | None) -> Survival:
        if not earlier:
            return Survival.fit(inputs.y, inputs.relative_weights)
        events, times = read_survival(inputs.y)
        n_later = np.sum(times[events] > (end := self._survival.times[-1]))
        if n_later > max(MAX_LATER_SHARE * events.sum(), 1):
            raise ValueError(
                f"warm_start=True continues curves that end at time {end:g}, and {n_later:,} of the "
                f"{events.sum():,} events in y come later. Set warm_start=False to learn longer curves."
            )
        return self._survival

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _check_times(times: Any) -> np.ndarray:
    array = np.atleast_1d(times)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iuf" or not (array >= 0).all():
        raise ValueError(f"times must be a list of numbers from 0, in the unit of y, got {times!r:.80}.")
    return array.astype(np.float64)


def concordance(events: np.ndarray, times: np.ndarray, risks: np.ndarray, sample_weight: Any = None) -> float:
    """An event is compared with each row that outlasted it, or was censored then. A tie counts half."""
    if len(risks) != len(times):
        raise ValueError(f"y has {len(times)} entries for {len(risks)} rows. Give one for each row.")
    weights = check_weights(sample_weight, len(times))
    ranks = 2 * np.unique(times, return_inverse=True)[1] + ~events
    longest_first = np.argsort(-ranks, kind="stable")
    n_longer = len(ranks) - np.searchsorted(np.sort(ranks), ranks, "right")
    total = (weights * events) @ np.append(0, weights[longest_first].cumsum())[n_longer]
    if not total:
        raise ValueError("y has no event that another row outlasted, so no two rows can be compared.")
    halves = 0.0
    for start in np.unique(n_longer[events] // COMPARED_ROWS) * COMPARED_ROWS:
        # The rows before the block are searched, and those in it are compared one by one.
        own = np.flatnonzero(events & (start <= n_longer) & (n_longer < start + COMPARED_ROWS))
        before, block = longest_first[:start], longest_first[start : start + COMPARED_ROWS]
        before = before[np.argsort(risks[before])]
        below = np.append(0, weights[before].cumsum())
        wins = below[np.searchsorted(risks[before], risks[own])]
        wins += below[np.searchsorted(risks[before], risks[own], "right")]
        is_longer = start + np.arange(len(block)) < n_longer[own, None]
        wins += ((1 + np.sign(risks[own, None] - risks[block])) * is_longer) @ weights[block]
        halves += weights[own] @ wins
    return float(halves / 2 / total)
