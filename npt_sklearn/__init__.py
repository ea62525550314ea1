"""Non-Parametric Transformers as scikit-learn estimators."""

from . import inspection, nn
from ._estimators import NPTClassifier, NPTRegressor
from ._imputer import NPTImputer
from ._load import load

__version__ = "0.1.0"

# A pickle then names the public path, which outlives any rearrangement of the private modules.
for _estimator in NPTClassifier, NPTImputer, NPTRegressor:
    _estimator.__module__ = __name__

__all__ = ["NPTClassifier", "NPTImputer", "NPTRegressor", "inspection", "load", "nn"]
