"""The plot of error against fit time."""

import textwrap
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from .summary import RATIO_LIMITS, summarize

SHORTEST_SECONDS = 1e-3
RATIO_TICKS = (0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2)


def plot_error_against_time(ratios: pd.DataFrame, seconds: pd.DataFrame, reference: str) -> Figure:
    """A small mark per model and dataset, and a large one at each model's geometric means."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    seconds = seconds.reindex_like(ratios).clip(lower=SHORTEST_SECONDS)
    axes = _empty_axes(figure, ratios, seconds, reference)
    styles = zip(cycle(colormaps["tab10"](range(10))), cycle("osD^vPX"))
    marks, labels = [], []
    for (model, row), (color, marker) in zip(summarize(ratios).iterrows(), styles, strict=False):
        style = {"color": color, "marker": marker}
        axes.scatter(seconds[model], ratios[model].clip(*RATIO_LIMITS), s=16, alpha=0.35, lw=0, **style)
        typical = np.exp(np.log(seconds[model]).mean())
        marks.append(axes.scatter(typical, row.geometric_mean, s=130, ec="black", zorder=3, **style))
        remarks = {
            f"{row.failed:.0f} failed": row.failed,
            f"on {row.datasets:.0f}": row.datasets < len(ratios),
            "not timed": np.isnan(typical),
        }
        label = ", ".join([f"{model}: {row.geometric_mean:.3f}", *filter(remarks.get, remarks)])
        labels.append(textwrap.fill(label, 40).replace("$", r"\$"))

    # The labels are set afterwards, since older versions of Matplotlib drop one that begins with "_".
    legend = figure.legend(
        marks,
        ["model"] * len(marks),
        loc="outside right upper",
        title="Geometric mean",
        frameon=False,
        labelspacing=0.9,
    )
    for text, label in zip(legend.texts, labels, strict=True):
        text.set_text(label)
    return figure


def _empty_axes(figure: Figure, ratios: pd.DataFrame, seconds: pd.DataFrame, reference: str) -> Axes:
    axes = figure.add_subplot(xscale="log", yscale="log")
    drawn = ratios.clip(*RATIO_LIMITS)
    axes.set_yticks(RATIO_TICKS)
    axes.set_ylim(min(drawn.min(axis=None), 0.9) / 1.04, max(drawn.max(axis=None), 1.1) * 1.04)
    if seconds.notna().any(axis=None):  # at least one labelled power of ten
        axes.set_xlim(seconds.min(axis=None) / 3.2, seconds.max(axis=None) * 3.2)
    else:
        axes.set_xlim(1, 10)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FormatStrFormatter("%g"))
        axis.set_minor_formatter(NullFormatter())
    axes.axhline(1, color="gray", lw=1, zorder=0)
    axes.grid(alpha=0.2)
    axes.set_xlabel("Fit time in CPU seconds (wall seconds on a GPU)")
    axes.set_ylabel(f"Error ÷ {textwrap.shorten(reference, 40)}, clipped", parse_math=False)
    axes.set_title(
        f"Error against fit time on {len(ratios)} dataset{'s' * (len(ratios) > 1)}; lower left is better"
    )
    return axes
