"""The error and fit time with `monotonic_cst`, beside our own without it, and LightGBM's with the same.

LightGBM is stopped early, as `catboost-stopped` is. The folder is that of fetch_tables.py.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd
from harness.datasets import Dataset
from harness.fitting import evaluate
from harness.local import load_table
from harness.models import Model, get_model
from harness.study import Rows, print_rows

#: Where the direction is -1, the first class is the bad one.
CONSTRAINTS = {
    "sacramento": {"sqft": 1},
    "california_housing": {"median_income": 1},
    "diamonds": {"carat": 1},
    "lending_club": {"int_rate": -1},
    "credit_g": {"duration": -1},
    "be_mtpl_claims": {"bm": 1},
}


def error_and_time(model: Model, table: Dataset) -> tuple[float, float]:
    folds = pd.DataFrame(evaluate(model, table, fold).measures for fold in range(len(table.folds)))
    return folds["log_loss" if table.is_classification else "rmse"].mean(), folds["fit_cpu_s"].sum()


def compare(folder: Path, names: list[str]) -> Rows:
    for name in names:
        table = load_table(next(folder.glob(f"*/{name}.parquet")))
        directions = [CONSTRAINTS[name].get(column, 0) for column in table.X]
        stopping = {"learning_rate": 0.06, "n_estimators": 2_000, "early_stopping_round": 50}
        trees = replace(
            get_model("lightgbm", monotone_constraints=directions, **stopping), stopping_share=1 / 7
        )
        ours, free, theirs = (
            error_and_time(model, table)
            for model in (get_model("npt", monotonic_cst=directions), get_model("npt"), trees)
        )
        yield {
            "table": name,
            "error ÷ LightGBM's": ours[0] / theirs[0],
            "error ÷ ours without": ours[0] / free[0],
            "fit time ÷ ours without": ours[1] / free[1],
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--datasets", default=",".join(CONSTRAINTS), help="comma-separated names")
    args = parser.parse_args()
    print_rows(compare(args.data_dir, args.datasets.split(",")))
