"""Experiments and plots on a fitted estimator. The plots need matplotlib, from the `plot` extra."""

from ._corruption import row_corruption
from ._displays import ExplanationDisplay, NeighborsDisplay, TrainingHistoryDisplay

__all__ = ["ExplanationDisplay", "NeighborsDisplay", "TrainingHistoryDisplay", "row_corruption"]
