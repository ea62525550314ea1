"""Non-Parametric Transformers as scikit-learn estimators."""

import copyreg
from typing import Any

from . import inspection, nn
from ._estimators import NPTClassifier, NPTImputer, NPTRegressor, NPTSurvival, load
from ._nest import nest
from ._version import __version__ as __version__
from ._warnings import DataWarning

__all__ = [
    "DataWarning",
    "NPTClassifier",
    "NPTImputer",
    "NPTRegressor",
    "NPTSurvival",
    "inspection",
    "load",
    "nest",
    "nn",
]


def _new_estimator(name: str) -> Any:
    """Pickles name this function, and so outlive any rearrangement of the private modules. Never move it."""
    return object.__new__(globals()[name])


for _class in NPTClassifier, NPTImputer, NPTRegressor, NPTSurvival:
    copyreg.pickle(_class, lambda model: (_new_estimator, (type(model).__name__,), model.__getstate__()))
