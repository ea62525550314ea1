"""The scale on which a series is followed, and how far a forecast on that scale lies from the best answer."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from .._frozen import MISS_LIMIT

STRETCH = 12  # A series' size and its changes are compared over this many observations in a row.
N_ERAS, ERA_ROWS = 9, 100  # The past is cut into this many eras, if each gets this many rows.


def grows_by_factors(values: np.ndarray, series: np.ndarray, visible: np.ndarray) -> bool:
    """Whether logs suit these values, which are in time order.

    They do for positive values, unless their changes clearly stay as large where the values are small.
    """
    if np.nanmin(values) <= 0:
        return False
    values, series = values[visible], series[visible]
    by_series = pd.Series(values).groupby(series)
    table = pd.DataFrame({"size": values, "change": by_series.diff().abs()})
    means = table.groupby([series, by_series.cumcount() // STRETCH]).mean()
    sizes, changes = np.log(means[means["change"] > 0].to_numpy()).T
    if len(sizes) < 4 or sizes.std() < 1e-9:
        return True
    power = np.cov(sizes, changes, ddof=0)[0, 1] / sizes.var()
    standard_error = (changes - power * sizes).std() / sizes.std() / np.sqrt(len(sizes) - 2)
    return bool(power + 2 * standard_error > 0.5)


def usual_lean(best_constant: Callable[[np.ndarray], np.ndarray], misses: np.ndarray) -> np.ndarray:
    """How far the best answer lies from a forecast, for each target, in units of the usual miss.

    A smoother clips its misses, and may take them in logs. So it finds neither a skewed mean nor a quantile.
    `misses` are on its scale and in time order, and `best_constant` takes positions among them. The median
    over some eras leaves out a strike or a boom.
    """
    eras = np.array_split(np.arange(len(misses)), np.clip(len(misses) // ERA_ROWS, 1, N_ERAS))
    clipped = misses.clip(-MISS_LIMIT, MISS_LIMIT)
    return np.median([best_constant(era) - clipped[era].mean(0) for era in eras], 0)
