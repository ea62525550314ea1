"""Times to an event, of which some are censored: the row was last seen then, and nothing had happened yet.

Time is cut into a few intervals with equal shares of the events. A score is the log of a row's hazard in one
interval over that of Kaplan and Meier's curve, so curves may cross. An answer is the chance to outlive the
interval's end. Other rows read *pseudo-values*: numbers whose mean over similar rows is that chance, censored
rows included (Andersen, Klein and Rosthøj, 2003).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch.nn.functional as F
from torch import Tensor

from .._encoding.arrays import as_array
from .._frozen import HAZARD_REACH, INTERVAL_FREEDOM, MAX_SCORE
from .._saved import saved
from .target import Target

MAX_STEPS = 1_000  # A curve has at most so many steps. More distinct times are rounded up to these.
EVENTS_PER_INTERVAL, MAX_INTERVALS = 30, 8


def read_survival(y: Any, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """Whether each event was seen, and its time."""
    array = as_array(y, name)
    fields = array.dtype.names
    columns = [array[field] for field in fields] if fields else list(np.atleast_2d(array.T))
    if len(columns) != 2 or columns[0].ndim != 1:
        raise ValueError(
            f"{name} must have two columns or fields: whether the event was seen, and the time. "
            f"Got shape {array.shape}. If no time is censored, use NPTRegressor."
        )
    if (gaps := pd.isna(columns[0]) | pd.isna(columns[1])).any():
        raise ValueError(
            f"Input {name} contains NaN or None in {gaps.sum()} row(s), first in row {gaps.argmax()}. Keep "
            "a row whose event has not happened: give it False, and the time until it was last seen."
        )
    try:
        if any(column.dtype.kind in "mM" for column in columns):
            raise TypeError("it has dates or durations")
        events, times = (column.astype(np.float64) for column in columns)
    except (TypeError, ValueError) as error:
        fix = "Convert a duration with .dt.days"
        raise ValueError(
            f"{name} must hold booleans and then numbers, such as days: {error}. {fix}."
        ) from None
    if not np.isin(events, (0, 1)).all():
        are_swapped = np.isin(times, (0, 1)).all()
        fix = "Swap its two columns" if are_swapped else "Use True for an event, and False if censored"
        raise ValueError(
            f"The first column of {name} must say whether the event was seen, and has other values. {fix}."
        )
    if not (are_valid := (times >= 0) & np.isfinite(times)).all():
        row = are_valid.argmin()
        raise ValueError(
            f"{name} has a negative or infinite time, {times[row]:g} in row {row}. Correct or drop it."
        )
    return events > 0, times


@saved
@dataclass(frozen=True, eq=False)
class Survival(Target):
    """Its labels have three parts, each with a number for each interval: values, events and exposures."""

    times: np.ndarray  # (steps,): when Kaplan and Meier's curve falls.
    falls: np.ndarray  # (steps,): the share of those at risk who have their event then.
    at_risk: np.ndarray  # (steps,): their share of all the rows.
    ends: np.ndarray  # (intervals,): the last step of each. The last interval also has all later steps.

    tag, n_columns, onnx_outputs = "survival", 1, ("risk", "survival")
    usual_members = 4

    @classmethod
    def fit(cls, y: Any, weights: np.ndarray) -> "Survival":
        events, times = read_survival(y)
        if not events.any():
            raise ValueError(
                "y has no event, so there is nothing to learn. Its first column must be True for each event."
            )
        steps = np.unique(times[events])
        if events.sum() > MAX_STEPS:
            steps = np.unique(np.quantile(times[events], np.linspace(0, 1, MAX_STEPS), method="higher"))
        passed, shares = cls._steps_passed(steps, events, times), weights / weights.sum()
        at_risk = np.bincount(passed, shares, len(steps) + 1)[::-1].cumsum()[::-1][1:]
        happened = np.bincount(passed, shares * events, len(steps) + 1)[1:]
        falls = np.minimum(happened / at_risk, 1 - 0.5 / max(len(times) * at_risk[-1], 1))
        # The last end leaves enough rows at risk to judge it by.
        n_intervals = np.clip(events.sum() // EVENTS_PER_INTERVAL, 1, MAX_INTERVALS)
        ends = np.searchsorted(happened.cumsum() / happened.sum(), np.linspace(0, 0.9, n_intervals + 1)[1:])
        return cls(steps, falls, at_risk, np.unique(ends))

    @staticmethod
    def _steps_passed(steps: np.ndarray, events: np.ndarray, times: np.ndarray) -> np.ndarray:
        """For how many steps each row was at risk."""
        of_events = np.minimum(np.searchsorted(steps, times) + 1, len(steps))
        return np.where(events, of_events, np.searchsorted(steps, times, "right"))

    @property
    def n_outputs(self) -> int:
        return len(self.ends)

    @property
    def n_labels(self) -> int:
        return 3 * self.n_outputs

    @property
    def n_free(self) -> int:
        """The values of a row's intervals mostly repeat each other."""
        return min(self.n_outputs, 2)

    @property
    def _hazard(self) -> np.ndarray:
        """The cumulative hazard, before the first step and after each."""
        return np.append(0, -np.log1p(-self.falls).cumsum())

    @property
    def _widths(self) -> np.ndarray:
        """The usual hazard of each whole interval."""
        return np.diff(self._hazard[self.ends + 1], prepend=0)

    def _exposures(self, hazards: np.ndarray) -> np.ndarray:
        """How much of each of these cumulative hazards lies in each interval."""
        edges = np.concatenate([[0], self._hazard[self.ends[:-1] + 1], [np.inf]])
        return np.diff(np.minimum(hazards[:, None], edges), axis=1)

    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        events, times = read_survival(y, name)
        events = events & (times <= self.times[-1])  # Beyond the curve's end, a row has only survived it.
        passed, hazard = self._steps_passed(self.times, events, times), self._hazard
        own = np.maximum(passed - 1, 0)
        # A row with its event at a step is exposed to a part of that step, such that ties bias nothing.
        jumps = np.diff(hazard)
        unexposed = jumps - (self.falls - (1 - self.falls) * jumps) / self.falls
        exposures = self._exposures(hazard[passed] - events * unexposed[own])
        intervals = np.searchsorted(self.ends[:-1], own)[:, None] == np.arange(self.n_outputs)

        # A pseudo-value is the curve plus the row's influence on it.
        survivors = self.at_risk * (1 - self.falls)
        expected = np.append(0, (self.falls / survivors).cumsum())[np.minimum(passed[:, None], self.ends + 1)]
        observed = (events / survivors[own])[:, None] * (own[:, None] <= self.ends)
        values = np.exp(-hazard[self.ends + 1]) * (1 + expected - observed)
        return np.hstack([values, intervals * events[:, None], exposures]).astype(np.float32)

    def decode(self, answers: np.ndarray) -> np.ndarray:
        """The risk: the mean chance of an event by the intervals' ends."""
        return 1 - answers.mean(1)

    def curve_matrix(self, times: np.ndarray) -> np.ndarray:
        """What turns the logs of the answers into those of the curves at these times: (intervals, times)."""
        hazard = self._hazard
        shares = self._exposures(hazard[np.searchsorted(self.times, times, "right") * (times > 0)])
        shares /= self._widths
        return (shares - np.pad(shares[:, 1:], [(0, 0), (0, 1)])).T

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return np.split(labels, 3, 1)[1].any(1).astype(int)

    def values(self, labels: Any) -> Any:
        return labels[..., : self.n_outputs]

    def _usual(self, like: Tensor) -> Tensor:
        return like.new_tensor(self._hazard[self.ends + 1])

    def read_vote(self, vote: Tensor) -> Tensor:
        """The log of the cumulative hazard over the usual one, drawn a little towards 0."""
        return (0.25 - 0.75 * vote.clamp(0.02, 1.0).log() / self._usual(vote)).log()

    def _log_ratios(self, scores: Tensor) -> Tensor:
        """Hazards start out proportional, and move apart only slowly."""
        mean = scores.mean(-1, keepdim=True)
        return (mean + INTERVAL_FREEDOM * (scores - mean)).clamp(-MAX_SCORE, MAX_SCORE)

    def answers(self, scores: Tensor) -> Tensor:
        return (-(self._log_ratios(scores).exp() * scores.new_tensor(self._widths)).cumsum(-1)).exp()

    def effect_scores(self, effects: Tensor) -> Tensor:
        return effects.expand(*effects.shape[:-1], self.n_outputs)

    def shift(self, answers: Tensor, effects: Tensor) -> Tensor:
        return answers.clamp(1e-6, 1 - 1e-6) ** effects.clamp(-MAX_SCORE, MAX_SCORE).exp()

    def values_without(self, labels: Tensor, effects: Tensor, mean_value: Tensor) -> Tensor:
        return self.values(labels) - self.shift(mean_value, effects) + mean_value

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        return _deviance(self._log_ratios(scores), labels)

    def errors(self, answers: Tensor, labels: Tensor) -> Tensor:
        return _deviance((_hazards(answers) / answers.new_tensor(self._widths)).log(), labels)

    def random_labels(self, noise: Tensor) -> Tensor:
        return noise.sigmoid()

    def blend(self, each: Tensor, shares: Tensor, sharpness: Tensor | float, offsets: Tensor) -> Tensor:
        """Hazards get a geometric mean. A kernel's curve may rise, so it is kept near the network's."""
        hazards = _hazards(each.maximum(each[0] ** HAZARD_REACH))
        hazards = hazards.maximum(hazards[0] / HAZARD_REACH).minimum(hazards[0] * HAZARD_REACH)
        return (-(shares * hazards.log()).sum(0).exp().cumsum(-1)).exp()

    def surprise(self, answers: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        return shares @ self.errors(answers, labels)

    def hedged(self, answers: Tensor, n_rows: float) -> Tensor:
        """No chance is 0, so that a curve can be interpolated in its logs."""
        return answers.clamp(min=1e-30)

    def to_onnx(self, outputs: Any, answers: str) -> None:
        graph = outputs.graph
        outputs.add("risk", graph.Sub(1.0, graph.ReduceMean(answers, [1])), [1])
        if (times := outputs.asked) is not None:
            curves = graph.Exp(graph.MatMul(graph.Log(answers), self.curve_matrix(times)))
            outputs.add("survival", curves, [len(times)])
            outputs.metadata["times"] = times.tolist()


def _hazards(answers: Tensor) -> Tensor:
    """The hazard of each whole interval, from the chances to outlive their ends."""
    logs = F.pad(answers.clamp(min=1e-30).log(), (1, 0))
    return (logs[..., :-1] - logs[..., 1:]).clamp(min=1e-6)


def _deviance(log_ratios: Tensor, labels: Tensor) -> Tensor:
    """Half the Poisson deviance of the events, which is the likelihood of a hazard in steps.

    Unlike the pseudo-values, it also holds where a row's columns tell how soon it is censored.
    """
    _, events, exposures = labels.chunk(3, -1)
    expected = log_ratios.exp() * exposures
    return (expected - events * (1 + log_ratios + exposures.clamp(min=1e-6).log())).sum(-1)
