"""The CPU against the GPU at equal sizes, then the GPU at its own automatic sizes, on generated tables."""

import sys
import time
from typing import Any

import torch
from harness.fitting import finish_importing_torch
from harness.study import Rows, print_rows
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error

from npt_sklearn import NPTRegressor

SIZES = ("n_estimators", "embedding_dim", "batch_size", "max_context")
MAX_TIME = 40  # twelve fits then end within ten minutes; the steps show when one was cut short


def compare(gpu: str, row_counts: tuple[int, ...] = (2_000, 50_000), **params: Any) -> Rows:
    finish_importing_torch()
    for architecture in "compact", "paper":
        for n_rows in row_counts:
            X, y = make_friedman1(n_rows + n_rows // 5, 10, noise=1, random_state=0)
            cpu_sizes: dict[str, Any] = {}
            for device, sizes in ("cpu", {}), (gpu, cpu_sizes), (gpu, {}):
                given: dict[str, Any] = sizes | params | {"architecture": architecture, "device": device}
                model, began = NPTRegressor(max_time=MAX_TIME, random_state=0, **given), time.perf_counter()
                model.fit(X[:n_rows], y[:n_rows])
                fitted, predicted = time.perf_counter(), model.predict(X[n_rows:])
                yield {
                    "architecture": architecture,
                    "rows": n_rows,
                    "device": device,
                    "sizes": "the CPU's" if sizes else "automatic",
                    "precision": model.settings_.precision,
                    "steps": model.n_steps_,
                    "steps a second": model.n_steps_ / (fitted - began),
                    "predict, s": time.perf_counter() - fitted,
                    "RMSE": root_mean_squared_error(y[n_rows:], predicted),
                }
                if not cpu_sizes:
                    cpu_sizes.update({name: getattr(model.settings_, name) for name in SIZES})
                    cpu_sizes["max_steps"] = model.n_steps_


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit(
            f"torch {torch.__version__} finds no CUDA device. Install a CUDA build on a machine with a GPU."
        )
    print(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {torch.get_num_threads()} CPU threads\n"
    )
    print_rows(compare("cuda"))
