"""Experiments and plots on a fitted estimator. The plots need matplotlib, from the `plot` extra."""

from ._corruption import row_corruption
from ._displays import ExplanationDisplay, NeighborsDisplay, TrainingHistoryDisplay
from ._forecast import ForecastDisplay
from ._survival import SurvivalDisplay

__all__ = [
    "ExplanationDisplay",
    "ForecastDisplay",
    "NeighborsDisplay",
    "SurvivalDisplay",
    "TrainingHistoryDisplay",
    "row_corruption",
]
