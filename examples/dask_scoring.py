"""Score a folder of parquet files that is too large for one machine, a partition at a time.

python examples/dask_scoring.py model.npt tables/ scores/                    # two workers on this machine
python examples/dask_scoring.py model.npt tables/ scores/ tcp://HOST:8786    # a running cluster
"""

import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from npt_sklearn import NPTClassifier, NPTRegressor, load


def score_partition(rows: pd.DataFrame, model: NPTClassifier | NPTRegressor) -> pd.DataFrame:
    """As in scikit-learn, `predict` refuses a table without rows, which a filter may well leave."""
    if isinstance(model, NPTClassifier):
        names, predict = [f"p_{label}" for label in model.classes_], model.predict_proba
    else:
        names, predict = ["prediction"], model.predict
    return pd.DataFrame(predict(rows) if len(rows) else np.empty((0, len(names))), rows.index, names)


def score(client: Client, model: NPTClassifier | NPTRegressor, table: dd.DataFrame) -> dd.DataFrame:
    """Each worker gets the model once, and encodes its context once."""
    model.set_params(transductive=False, n_jobs=1)  # or an answer would depend on how the rows were cut up
    on_workers = dask.delayed(client.scatter(model, broadcast=True, hash=False))
    return table.map_partitions(score_partition, on_workers, meta=score_partition(pd.DataFrame(), model))


def main(model_path: str, source: str, destination: str, address: str | None = None) -> None:
    model = load(model_path, device="cpu")
    assert isinstance(model, NPTClassifier | NPTRegressor)
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(address) if address else Client(**local) as client:
        score(client, model, dd.read_parquet(source, columns=list(model.column_kinds_))).to_parquet(
            destination
        )


if __name__ == "__main__":  # local workers import this file
    main(*sys.argv[1:])
