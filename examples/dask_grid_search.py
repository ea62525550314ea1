"""Spread a grid search over Dask workers, through joblib.

python examples/dask_grid_search.py                     # two workers on this machine
python examples/dask_grid_search.py tcp://HOST:8786     # a running cluster
"""

import argparse

import joblib
from distributed import Client
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV

from npt_sklearn import NPTClassifier


def main() -> None:
    parser = argparse.ArgumentParser(description="Spread a grid search over Dask workers.")
    parser.add_argument("scheduler", nargs="?", help="the address of a running cluster")
    address = parser.parse_args().scheduler

    X, y = load_wine(return_X_y=True, as_frame=True)
    search = GridSearchCV(
        NPTClassifier(n_estimators=2, max_steps=40, random_state=0),
        {"dropout": [0.0, 0.2]},
        scoring="neg_log_loss",
        cv=3,
        error_score="raise",
    )
    # One thread per worker: threads of one process would share torch's random numbers.
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    client = Client(address) if address else Client(**local)
    with client, joblib.parallel_config(backend="dask"):
        search.fit(X, y)
    print(f"Best: {search.best_params_}, with log loss {-search.best_score_:.3f}")


if __name__ == "__main__":  # local workers import this file
    main()
