"""The one versioned state of a fitted model, behind `save`, `load` and pickle."""

from .file import load, save
from .state import model_from_state, model_state
from .upgrade import upgrade, upgrade_parameters

__all__ = ["load", "model_from_state", "model_state", "save", "upgrade", "upgrade_parameters"]
