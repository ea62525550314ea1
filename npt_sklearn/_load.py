"""From a saved file back to an estimator."""

import os

from . import _persistence
from ._estimators import NPTClassifier, NPTRegressor
from ._hardware import Hardware
from ._imputer import NPTImputer
from ._parameters import check_parameters


def load(path: str | os.PathLike[str], device: str = "auto") -> NPTClassifier | NPTRegressor | NPTImputer:
    """Read an estimator that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    device : str, default="auto"
        Where to predict, whatever the model was trained on.

    Raises
    ------
    ValueError
        If the file is cut short, altered, not ours, or from a newer version. The message says which.
    """
    check_parameters({"device": device})
    Hardware.resolve(device, "auto", training=False)
    name, params, model = _persistence.load(path)
    schema = model.coder.schema
    cls = NPTClassifier if schema.classify else NPTRegressor if schema.n_outputs else NPTImputer
    if name != cls.__name__ or not params.keys() <= cls().get_params().keys():
        raise ValueError(f"{path} was altered after it was saved: its model does not match its parameters.")
    params["device"] = device
    return cls(**params)._adopt(model)
