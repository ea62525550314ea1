"""The checks of each part against the CPU, then the benchmark, in under ten minutes.

It runs from the checkout with the package's required libraries alone: no install, no network and no extra.
With --device cpu it rehearses the same on a machine without a GPU.
"""

import argparse
import itertools
import platform
import sys
import time
import traceback
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error
from studies.device_checks import CHECKS
from studies.poker import poker_hands

from npt_sklearn import NPTClassifier, NPTRegressor

Rows = Iterator[dict[str, Any]]

SIZES = ("n_estimators", "embedding_dim", "batch_size", "max_context")
MAX_TIME = 15  # This caps each of twelve fits. The steps show when one was cut short.
POKER_TIME = 150


def describe(device: str) -> Rows:
    card = torch.cuda.get_device_name(device) if device != "cpu" else "none"
    libraries = {name: version(name) for name in ("torch", "skorch", "scikit-learn", "pandas", "numpy")}
    yield {
        "card": card,
        "CUDA": torch.version.cuda,
        "CPU threads": torch.get_num_threads(),
        "Python": platform.python_version(),
    } | libraries


def alone(kind: str, name: str, rows: Rows) -> Rows:
    """A failure becomes a row, since what comes later may still tell something."""
    try:
        yield from rows
    except Exception:
        yield {kind: name, "result": "FAILED", "cause": traceback.format_exc()}


def check(device: str, name: str) -> Rows:
    CHECKS[name](device)
    yield {"check": name, "result": "passed"}


def poker(device: str, n_rows: int = 1_000_000, **params: Any) -> Rows:
    (X, y), (X_test, y_test) = poker_hands(n_rows, 0), poker_hands(n_rows // 50, 1)
    model, began = (
        NPTClassifier(device=device, max_time=POKER_TIME, random_state=0, **params),
        time.perf_counter(),
    )
    model.fit(X, y)
    seconds = time.perf_counter() - began
    yield {
        "poker hands": n_rows,
        "rows a minute": round(60 * n_rows / seconds),
        "cut short by max_time": seconds > 0.9 * POKER_TIME,
        "steps": model.n_steps_,
        "accuracy": model.score(X_test, y_test),
    }


def compare(gpu: str, row_counts: tuple[int, ...] = (2_000, 50_000), **params: Any) -> Rows:
    for architecture, n_rows in itertools.product(("compact", "paper"), row_counts):
        rows = compare_on_table(gpu, architecture, n_rows, params)
        yield from alone("comparison", f"{architecture}, {n_rows} rows", rows)


def compare_on_table(gpu: str, architecture: str, n_rows: int, params: dict[str, Any]) -> Rows:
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


def all_stages(device: str) -> Rows:
    yield from alone("stage", "describe", describe(device))
    for name in CHECKS:
        yield from alone("check", name, check(device, name))
    yield from alone("stage", "poker", poker(device))
    yield from compare(device)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument(
        "--out", type=Path, default=Path("gpu-results.txt"), help="(default: gpu-results.txt)"
    )
    args = parser.parse_args()
    if args.device != "cpu" and not torch.cuda.is_available():
        parser.error(
            f"torch {torch.__version__} finds no CUDA device. Use a CUDA build, or pass --device cpu."
        )
    failed = False
    with args.out.open("w", encoding="utf-8") as file:
        for row in all_stages(args.device):
            failed |= row.get("result") == "FAILED"
            cells = [
                f"{name}: {value:.4g}" if isinstance(value, float) else f"{name}: {value}"
                for name, value in row.items()
            ]
            for stream in sys.stdout, file:
                print(*cells, sep="; ", file=stream, flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
