"""From results per fold to a comparison of models.

Tables here have a row per dataset and a column per model. An error is ``inf`` where the model
failed on some fold, and NaN where it was not run.
"""

import numpy as np
import pandas as pd

RATIO_LIMITS = (0.5, 2.0)
METRICS = ["log_loss", "rmse", "rmsse", "brier"]


def mean_over_folds(results: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    """Average ``values``, one per row of ``results``, keeping the order of datasets and models."""
    means = values.astype(float).groupby([results["dataset"], results["model"]]).mean().unstack()
    return means.reindex(index=results["dataset"].unique(), columns=results["model"].unique())


def errors_of(results: pd.DataFrame) -> pd.Series:
    """For each row like those of ``results.csv``, the one of ``METRICS`` that it has."""
    return results.reindex(columns=METRICS).astype(float).max(axis=1)


def error_table(results: pd.DataFrame) -> pd.DataFrame:
    return mean_over_folds(results, errors_of(results).mask(results["status"] == "failed", np.inf))


def ratio_table(errors: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Errors divided by the reference's, on the datasets where it has one."""
    errors = errors[np.isfinite(errors[reference])]
    ratios = errors.div(errors[reference], axis=0)
    return ratios.mask(errors.eq(errors[reference], axis=0), 1.0)  # 0 / 0 is a draw


def geometric_mean(ratios: pd.Series) -> float:
    """Of ratios clipped to ``RATIO_LIMITS``, so that no single table decides it. A failure counts as 2."""
    return float(np.exp(np.log(ratios.dropna().clip(*RATIO_LIMITS)).mean()))


def summarize(ratios: pd.DataFrame) -> pd.DataFrame:
    """A row per model, best first. Only models that were run on every dataset are ranked."""
    summary = pd.DataFrame(
        {
            "datasets": ratios.count(),
            "failed": np.isinf(ratios).sum(),
            "geometric_mean": {model: geometric_mean(column) for model, column in ratios.items()},
            "median": ratios.median(),
            "wins": (ratios < 1).sum(),
            "worst": ratios.max(),
            "mean_rank": ratios.dropna(axis=1).rank(axis=1).mean(),
        }
    )
    return summary.sort_values("geometric_mean", kind="stable")
