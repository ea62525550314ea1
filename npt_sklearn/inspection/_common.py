"""What the experiment and the plots share."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def check_fitted(estimator: Any, *kinds: type) -> None:
    if not isinstance(estimator, kinds):
        raise TypeError(
            f"Expected an NPT classifier or regressor, got {type(estimator).__name__}. From a Pipeline, "
            "pass the last step, and X as the earlier steps transform it."
        )
    check_is_fitted(estimator)


def axes_or_new(ax: "Axes | None", **figure: Any) -> "Axes":
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Run: pip install matplotlib") from error
    return plt.subplots(layout="constrained", **figure)[1]


def as_label(label: Any) -> str:
    if isinstance(label, np.ndarray):
        return ", ".join(map(as_label, label))
    return f"{label:.5g}" if isinstance(label, float) else str(label)


def shortened(value: Any, length: int = 28) -> str:
    """On one line, and cut in the middle, since long names often differ only at their end."""
    text = " ".join(as_label(value).split())
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"
