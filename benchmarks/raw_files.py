"""Four public CSV files, straight from `pd.read_csv`, beside a careful HistGradientBoosting pipeline."""

import argparse
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from harness.fitting import limited_threads
from harness.study import Rows, print_rows
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold, StratifiedKFold, cross_validate

from npt_sklearn import NPTClassifier, NPTRegressor

TARGETS = {"titanic_train": "Survived", "Telco-Customer-Churn": "Churn", "bank": "y", "taxis": "tip"}


def by_hand(name: str, X: pd.DataFrame) -> pd.DataFrame:
    """What a careful user would do for the trees."""
    if name == "titanic_train":
        X = X.assign(Cabin=X["Cabin"].str[0]).drop(columns=["PassengerId", "Name", "Ticket"])
    elif name == "Telco-Customer-Churn":
        X = X.assign(TotalCharges=pd.to_numeric(X["TotalCharges"], errors="coerce")).drop(
            columns="customerID"
        )
    elif name == "taxis":
        start, end = pd.to_datetime(X["pickup"]), pd.to_datetime(X["dropoff"])
        X = X.assign(hour=start.dt.hour, weekday=start.dt.weekday, seconds=(end - start).dt.total_seconds())
        X = X.drop(columns=["pickup", "dropoff"])
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def compare(folder: Path) -> Rows:
    for name, target in TARGETS.items():
        X = pd.read_csv(folder / f"{name}.csv", sep=";" if name == "bank" else ",")
        y, X = X.pop(target), X.drop(columns="total", errors="ignore")
        models: tuple[Any, Any] = NPTClassifier, HistGradientBoostingClassifier
        folds, metrics = StratifiedKFold, ["neg_log_loss", "accuracy"]
        if name == "taxis":
            models, folds, metrics = (
                (NPTRegressor, HistGradientBoostingRegressor),
                KFold,
                ["neg_root_mean_squared_error", "r2"],
            )
        with limited_threads(1), warnings.catch_warnings(action="ignore", category=UserWarning):
            ours, theirs = (
                cross_validate(model, table, y, cv=folds(5, shuffle=True, random_state=0), scoring=metrics)
                for model, table in (
                    (models[0](random_state=0), X),
                    (models[1](random_state=0, early_stopping=True), by_hand(name, X)),
                )
            )
        error, score = (f"test_{metric}" for metric in metrics)
        yield {
            "file": name,
            "log loss or RMSE ÷ HGB's": ours[error].mean() / theirs[error].mean(),
            "accuracy or R²": ours[score].mean(),
            "HGB's": theirs[score].mean(),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help=f"holds {', '.join(TARGETS)}, each .csv")
    print_rows(compare(parser.parse_args().data_dir))
