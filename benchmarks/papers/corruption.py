"""Row corruption (Kossen et al., 2021, section 4.3): the error after shuffling the context's columns.

The control goes the same way without the shuffle, and must give the error of an ordinary `predict`.
Departures: the sizes of `data.estimator`. Our context is stored, so one shuffle serves all test rows, and we
average three. Test rows do not see each other.
"""

import time
from typing import Any

from harness.study import Split

from npt_sklearn.inspection import row_corruption

from . import Options, Report, Row, logged
from .data import estimator, splits

PUBLISHED = {"yacht": 52, "boston": 20, "concrete": 7, "protein": 21}  # rise of the RMSE, in percent


def measure(model: Any, split: Split) -> Row:
    began = time.process_time()
    model.set_params(transductive=False).fit(split.X_train, split.y_train)
    seconds = time.process_time() - began
    result = row_corruption(model, split.X_test, split.y_test, random_state=0)
    return {
        "clean": split.error_of(model),
        "control": result.clean_error,
        "corrupted": result.corrupted_errors.mean(),
        "rise, %": 100 * result.increase,
        "paper, %": PUBLISHED[split.dataset.name],
        "fit, CPU s": seconds,
    }


def run(options: Options) -> Report:
    firsts, rows = {name: splits(name, options)[0] for name in PUBLISHED}, []
    for architecture in "paper", "compact":
        for name, split in firsts.items():
            figures = measure(estimator(split, architecture, options), split)
            rows.append(logged({"table": name, "architecture": architecture} | figures))
    headline = {
        f"protein_{row['architecture']}_rise": row["rise, %"] for row in rows if row["table"] == "protein"
    }
    return Report(headline, {"tables": rows})
