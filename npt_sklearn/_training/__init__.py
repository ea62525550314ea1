"""Training an ensemble of networks through skorch."""

from .net import NPTNet
from .table import TrainingTable, hold_out

__all__ = ["NPTNet", "TrainingTable", "hold_out"]
