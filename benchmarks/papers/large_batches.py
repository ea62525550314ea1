"""Row corruption on Protein, after training "paper" on large batches with hidden features.

A row can only learn to read the rows of its own batch. So this asks whether batches and masking nearer to the
paper's (2,048 rows, with 15% of the features and labels hidden) make the network rely on other rows.
Departures: those of `corruption`, and some thousand steps for the paper's 400,000.
"""

from typing import Any

from . import Options, Report, logged
from .corruption import measure
from .data import estimator, splits

RECIPE: dict[str, Any] = {"batch_size": 1_024, "p_feature": 0.15, "p_target": 0.5, "max_steps": 8_000}


def run(options: Options) -> Report:
    split = splits("protein", options)[0]
    model = estimator(split, "paper", options, max_context=RECIPE["batch_size"], **RECIPE)
    row = logged(RECIPE | measure(model, split))
    return Report({"rise": row["rise, %"]}, {"fit": [row]})
