"""Censored times: their scores, and scikit-survival's models as peers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import trapezoid

from .datasets import Dataset


@dataclass(frozen=True, eq=False)
class Censored(Dataset):
    """``y`` holds the times, and ``events`` whether each ended in the event or was censored."""

    events: np.ndarray = field(kw_only=True)
    task = "survival"

    @property
    def metric(self) -> str:
        return "brier"

    @property
    def times(self) -> np.ndarray:
        """Those at which the curves are scored."""
        return np.unique(np.quantile(self.y, np.linspace(0.1, 0.8, 30)))

    def labels(self, rows: np.ndarray) -> np.ndarray:
        return np.array(list(zip(self.events, self.y, strict=True)), [("event", bool), ("time", float)])[rows]

    def ask(self, estimator: Any, X: pd.DataFrame, **options: Any) -> tuple[np.ndarray, np.ndarray]:
        return estimator.predict(X), estimator.predict_survival_function(X, self.times)

    def score(self, fold: int, answers: Any) -> tuple[dict[str, float], pd.DataFrame]:
        (risk, curves), test = answers, self.folds[fold].test
        if not (np.isfinite(risk).all() and np.isfinite(curves).all()):
            raise ValueError("The risks or the survival curves have NaN or infinity.")
        events, ends, times = self.events[test], self.y.to_numpy()[test], self.times
        # A row that is still observed stands in for those that were censored (Graf et al., 1999).
        lasts = ends[:, None] > times
        weights = np.where(lasts, self._weight_at(times), (events * self._weight_at(ends))[:, None])
        brier = trapezoid((weights * (lasts - curves) ** 2).mean(0), times) / np.ptp(times)
        scores = {"brier": brier, "concordance": concordance(events, ends, risk)}
        predictions = pd.DataFrame({"event": events, "truth": ends, "prediction": risk})
        return scores, predictions.join(pd.DataFrame(curves, columns=times).add_prefix("s_"))

    def _weight_at(self, times: np.ndarray) -> np.ndarray:
        """One over Kaplan and Meier's chance of being uncensored. On a tie, events come first."""
        distinct, place, counts = np.unique(self.y, return_inverse=True, return_counts=True)
        censored, later = np.bincount(place, ~self.events), len(self.y) - counts.cumsum()
        chances = np.r_[1, np.cumprod(1 - censored / np.maximum(censored + later, 1))]
        return 1 / np.where(chances > 0, chances, np.inf)[np.searchsorted(distinct, times, "right")]


def concordance(events: np.ndarray, ends: np.ndarray, risk: np.ndarray) -> float:
    """Harrell's: how often the row that has its event first has the higher risk. A tie counts a half."""
    right = pairs = 0.0
    for end, own in zip(ends[events], risk[events], strict=True):
        others = risk[(ends > end) | ((ends == end) & ~events)]
        right, pairs = right + (np.sign(own - others) + 1).sum() / 2, pairs + len(others)
    return right / pairs if pairs else np.nan


class Cox:
    """Proportional hazards. Like the forest, it answers as NPTSurvival does."""

    def __init__(self, **params: Any) -> None:
        from sksurv.linear_model import CoxPHSurvivalAnalysis

        self.model = CoxPHSurvivalAnalysis(**params)

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Any:
        return self.model.fit(X, y)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict(X)

    def predict_survival_function(self, X: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        curves = np.c_[np.ones(len(X)), self.model.predict_survival_function(X, return_array=True)]
        return curves[:, np.searchsorted(self.model.unique_times_, times, "right")]


class Forest(Cox):
    def __init__(self, **params: Any) -> None:
        from sksurv.ensemble import RandomSurvivalForest

        self.model = RandomSurvivalForest(**params)

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Any:
        """Its time grows with the distinct times, so each is rounded up to a percentile."""
        grid, y = np.quantile(y["time"], np.linspace(0, 1, 101), method="higher"), y.copy()
        y["time"] = grid[np.searchsorted(grid, y["time"])]
        return self.model.fit(X, y)
