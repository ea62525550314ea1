"""The scikit-learn estimators, and `load`, which makes one from a saved file."""

import os
from typing import Any

from .._format.file import read_file
from .._format.upgrade import upgrade_parameters
from .._hardware import check_device, torch_settings
from .classifier import NPTClassifier
from .imputer import NPTImputer
from .parameters import check_parameters
from .regressor import NPTRegressor
from .survival import NPTSurvival

__all__ = ["NPTClassifier", "NPTImputer", "NPTRegressor", "NPTSurvival", "load"]

ESTIMATORS: tuple[Any, ...] = NPTClassifier, NPTImputer, NPTRegressor, NPTSurvival


def load(
    path: str | os.PathLike[str], device: str = "auto"
) -> NPTClassifier | NPTRegressor | NPTSurvival | NPTImputer:
    """Read an estimator that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or Path
        The saved file.
    device : str, default="auto"
        Where to predict, whatever the model was trained on.

    Raises
    ------
    ValueError
        If the file is cut short, altered, not ours, or from a newer version.
    """
    check_parameters({"device": device})
    check_device(device)
    with torch_settings(None):
        name, params, model = read_file(path, check_parameters)
    cls = next(each for each in ESTIMATORS if isinstance(model.encoder.target, each._targets))
    if name != cls.__name__ or not params.keys() <= cls().get_params().keys():
        raise ValueError(f"{path} was altered after it was saved: its model does not match its parameters.")
    params = upgrade_parameters(params, cls._get_param_names())
    params["device"] = device
    return cls(**params)._adopt(model)
