"""The Markdown summary of a run."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from .plot import plot_error_against_time
from .store import write_text
from .summary import METRICS, RATIO_LIMITS, error_table, mean_over_folds, ratio_table, summarize
from .text import markdown, markdown_table

REPORT, PLOT = "report.md", "error_vs_time.png"
FURTHER_SCORES = {
    "pinball": "Pinball loss of the 90% interval's limits",
    "coverage": "Coverage of the 90% interval",
    "coverage_late": "Its coverage in the last third of the horizon",
    "concordance": "Concordance",
}


def write_report(results: pd.DataFrame, reference: str, skipped: Mapping[str, str], folder: Path) -> str:
    """Write the page and its plot into ``folder``, and return the page's comparison of the models."""
    errors = error_table(results)
    errors = errors.reindex(columns=errors.columns.union([reference], sort=False))
    ratios = ratio_table(errors, reference)
    comparison = _comparison(results, errors, ratios, reference)
    parts = ["# Benchmark report", comparison]
    (folder / PLOT).unlink(missing_ok=True)
    if not ratios.empty:
        plot_error_against_time(ratios, _fit_seconds(results), reference).savefig(folder / PLOT, dpi=150)
        parts += [f"![Error against fit time]({PLOT})", "Small marks are single datasets."]
    parts += ["## Error by dataset", "The mean over folds, and in brackets its ratio to the reference."]
    parts.append(_by_dataset(results, errors, ratios))
    for name, title in FURTHER_SCORES.items():
        means = mean_over_folds(results, results[name]).dropna(how="all").dropna(how="all", axis=1)
        if not means.empty:
            parts += [f"## {title}", markdown_table(["Dataset", *means], means.map(_number).itertuples())]
    if (results["status"] == "failed").any():
        parts += ["## Failures", _failures(results)]
    if skipped:
        parts += ["## Filtered out", markdown_table(["Dataset", "Reason"], skipped.items())]
    write_text(folder / REPORT, "\n\n".join(parts) + "\n")
    return comparison


def _comparison(results: pd.DataFrame, errors: pd.DataFrame, ratios: pd.DataFrame, reference: str) -> str:
    notes = []
    if left_out := [markdown(name) for name in errors.index if name not in ratios.index]:
        notes.append(f"**Left out, since {markdown(reference)} has no result there:** {', '.join(left_out)}.")
    if ratios.empty:
        return notes[0]
    wall, cpu = (mean_over_folds(results, results[name]).loc[ratios.index] for name in ("fit_s", "fit_cpu_s"))
    summary = summarize(ratios).assign(wall=wall.mean(), cpu=cpu.mean())
    lines = [
        [
            *(model, f"{row.datasets:.0f}", f"{row.failed:.0f}", _number(row.geometric_mean)),
            *(_number(row["median"]), f"{row.wins:.0f}", _number(row.worst), _number(row.mean_rank, ".2f")),
            *(_number(row.wall, ".2f"), _number(row.cpu, ".2f")),
        ]
        for model, row in summary.iterrows()
    ]
    if summary["failed"].any():
        notes.append(
            f"**A failure on any fold counts as the worst result, and as {RATIO_LIMITS[1]:g} in the mean.**"
        )
    if (summary["datasets"] < len(ratios)).any():
        notes.append("A model that was run on fewer datasets is not ranked, and averaged over those alone.")
    if stored := [markdown(name) for name in results["model"][results["status"] == "baseline"].unique()]:
        notes.append(f"From the baselines file, and timed elsewhere: {', '.join(stored)}.")
    header = ["Model", "Datasets", "Failed", "Geometric mean", "Median", "Wins", "Worst", "Mean rank"]
    lead = (
        f"Each error is divided by that of {markdown(reference)}; lower is better. The geometric mean "
        f"clips ratios to between {RATIO_LIMITS[0]:g} and {RATIO_LIMITS[1]:g}. Times are for the average fit."
    )
    return "\n\n".join([lead, markdown_table([*header, "Fit, s", "Fit, CPU s"], lines), *notes])


def _by_dataset(results: pd.DataFrame, errors: pd.DataFrame, ratios: pd.DataFrame) -> str:
    ratios = ratios.reindex(errors.index)
    lines = []
    for name, rows in results.groupby("dataset", sort=False):
        metric = next((metric for metric in METRICS if rows[metric].notna().any()), "–")
        cells = [
            _number(error, "#.4g") + (f" ({ratio:.3f})" if np.isfinite(ratio) else "")
            for error, ratio in zip(errors.loc[name], ratios.loc[name], strict=True)
        ]
        lines.append([name, metric, rows["fold"].nunique(), *cells])
    return markdown_table(["Dataset", "Metric", "Folds", *errors.columns], lines)


def _failures(results: pd.DataFrame) -> str:
    groups = results[results["status"] == "failed"].groupby(["dataset", "model", "message"], sort=False)
    lines = [
        [dataset, model, ", ".join(f"{fold:.0f}" for fold in rows["fold"].dropna()) or "all", message]
        for (dataset, model, message), rows in groups
    ]
    return markdown_table(["Dataset", "Model", "Folds", "Cause"], lines)


def _fit_seconds(results: pd.DataFrame) -> pd.DataFrame:
    """CPU seconds, which other work on the machine hardly changes; but they miss a GPU's work."""
    on_cpu = results["device"].isna() | (results["device"] == "cpu")
    return mean_over_folds(results, results["fit_cpu_s"].where(on_cpu, results["fit_s"]))


def _number(value: float, style: str = ".3f") -> str:
    return "–" if np.isnan(value) else "failed" if np.isinf(value) else format(value, style).rstrip(".")
