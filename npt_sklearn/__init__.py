"""Non-Parametric Transformers as scikit-learn estimators."""

from . import inspection, nn
from ._estimators import NPTClassifier, NPTRegressor
from ._imputer import NPTImputer
from ._load import load

__version__ = "0.1.0"

__all__ = ["NPTClassifier", "NPTImputer", "NPTRegressor", "inspection", "load", "nn"]
