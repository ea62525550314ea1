"""What a model predicts. Each kind of target is one file, behind the protocol in `target.py`."""

from .median import Median
from .numbers import Numbers
from .quantile import Quantile
from .tweedie import Tweedie

#: The kind of target for each value of a regressor's `loss`.
LOSSES: dict[str, type[Numbers]] = {
    "squared_error": Numbers,
    "absolute_error": Median,
    "quantile": Quantile,
    "poisson": Tweedie,
    "gamma": Tweedie,
    "tweedie": Tweedie,
}
