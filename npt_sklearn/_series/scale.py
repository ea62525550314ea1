"""The scale on which a series is followed, and how far a forecast on that scale lies from the best answer."""

from collections.abc import Callable

import numpy as np
import pandas as pd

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


def usual_lean(
    best_constant: Callable[[np.ndarray, np.ndarray], np.ndarray],
    misses: np.ndarray,
    units: np.ndarray,
    series: np.ndarray,
) -> np.ndarray:
    """How far the best answer lies from a forecast, for each target, in units of the usual miss.

    A smoother finds a mean, perhaps of logs. That is no quantile, nor the mean of skewed values.
    `misses` are on its scale and in time order. `best_constant` takes positions among them, and weights.
    """
    # Each series counts alike. Within one, a miss counts by its size, and not by its number of units.
    weights, leans = units / pd.Series(units).groupby(series).transform("mean").to_numpy(), []
    for era in np.array_split(np.arange(len(misses)), np.clip(len(misses) // ERA_ROWS, 1, N_ERAS)):
        found = np.average(misses[era], 0, weights[era])
        leans.append(best_constant(era, weights[era]) - found)
    return np.median(leans, 0)  # This leaves out the era of a strike or of a boom.
