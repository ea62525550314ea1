"""A worker's peak memory while examples/dask_scoring.py scores ever more partitions, on this machine."""

import argparse
import runpy
import tempfile
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
from distributed import Client
from harness.study import Rows, print_rows
from scale import peak_gigabytes
from sklearn.datasets import make_friedman1

from npt_sklearn import NPTRegressor

PARTITION_ROWS = 20_000


def measure() -> Rows:
    score = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "dask_scoring.py"))["score"]
    X, y = make_friedman1(PARTITION_ROWS, 20, random_state=0)
    X = pd.DataFrame(X).rename(columns=str)
    model = NPTRegressor(max_steps=20, device="cpu", random_state=0).fit(X[:1000], y[:1000])
    for n_partitions in 5, 100:
        cluster = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
        with tempfile.TemporaryDirectory() as folder, Client(**cluster) as client:
            for number in range(n_partitions):
                X.to_parquet(Path(folder, f"{number}.parquet"))
            score(client, model, dd.read_parquet(folder)).to_parquet(Path(folder, "scores"))
            (peak,) = client.run(peak_gigabytes).values()
        yield {"partitions": n_partitions, "rows": n_partitions * PARTITION_ROWS, "peak GB": peak}


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_rows(measure())
