"""Our error beside CatBoost's on only those test rows that have no twin in training.

A model that looks rows up has an easy time with repeated rows. This reads the predictions of a finished run
of openml_benchmark.py with --models npt,catboost --save-predictions.
"""

import argparse
from pathlib import Path

import pandas as pd
from harness.local import load_table
from harness.scoring import error
from harness.study import Rows, print_rows


def compare(data_dir: Path, out: Path) -> Rows:
    results = pd.read_csv(out / "results.csv").dropna(subset="predictions")
    for name, fits in results[results["model"].isin(["npt", "catboost"])].groupby("dataset"):
        table, errors = load_table(data_dir / f"{name}.parquet"), []
        content = pd.util.hash_pandas_object(table.X, index=False).to_numpy()
        for fit in fits.itertuples():
            rows = pd.read_csv(out / fit.predictions)
            new = ~pd.Series(content[rows["row"]]).isin(content[table.folds[int(fit.fold)].train])
            truth = table.y.to_numpy()[rows["row"]]
            predicted = rows["prediction"]
            if table.is_classification:
                predicted = rows.filter(regex="^p_").set_axis(table.y.cat.categories, axis=1)
            errors.append(
                (fit.model, 1 - new.mean(), error(truth, predicted), error(truth[new], predicted[new]))
            )
        means = pd.DataFrame(errors, columns=["model", "twins", "all", "new"]).groupby("model").mean()
        if len(means) == 2 and means["twins"].max() > 0:
            ratios = means.loc["npt"] / means.loc["catboost"]
            yield {
                "table": name,
                "test rows with a twin, %": 100 * means["twins"].max(),
                "error ÷ CatBoost": ratios["all"],
                "without twins": ratios["new"],
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="the run's folder")
    args = parser.parse_args()
    print_rows(compare(args.data_dir, args.out))
