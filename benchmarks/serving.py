"""A file from `to_onnx` in ONNX Runtime, on one thread. Needs onnxruntime, and the `onnx` and `peers` extras.

speed      its times and peak memory, over those of CatBoost's own file, each in a fresh process
agreement  how far its answers lie from those of `predict`, after a short fit
million    the same for a context of a million poker hands

A table is a parquet or CSV file with the target last.
"""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from harness import inputs
from harness.local import load_table
from harness.models import get_model
from harness.onnx_feed import feed
from harness.study import Rows, print_rows
from poker import poker_hands

from npt_sklearn import DataWarning

#: Each defines `predict`, from the file at `path`.
LOADERS = {
    "onnx": """
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(path, options)
predict = lambda rows: session.run(None, rows)
""",
    "catboost": """
import catboost
model = catboost.CatBoost().load_model(path)
predict = lambda rows: model.predict(rows, thread_count=1)
""",
}
SERVER = """
import json, pathlib, pickle, re, sys, time, timeit
path = sys.argv[1]
{loader}
record = pickle.loads(pathlib.Path(path + ".record").read_bytes())
predict(record)
started, status = time.time(), pathlib.Path("/proc/self/status").read_text()
peak = int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) / 1e3
batch = pickle.loads(pathlib.Path(path + ".batch").read_bytes())
def best(rows, number):
    return min(timeit.repeat(lambda: predict(rows), timer=time.process_time, number=number)) / number
print(json.dumps([1e3 * best(record, 200), started, peak, 1e3 * best(batch, 1)]))
"""
MEASURES = "one record, ms", "start to first answer, s", "peak memory, MB", "10,000 rows, ms"


def serve(kind: str, path: Path, record: Any, batch: Any) -> np.ndarray:
    for suffix, rows in (".record", record), (".batch", batch):
        Path(f"{path}{suffix}").write_bytes(pickle.dumps(rows))
    runs = []
    for _ in range(3):
        began = time.time()
        printed = subprocess.check_output([sys.executable, "-c", SERVER.format(loader=LOADERS[kind]), path])
        runs.append(np.subtract(json.loads(printed), [0, began, 0, 0]))
    return np.min(runs, 0)


def speed(path: Path, folder: Path) -> Rows:
    table = load_table(path)
    (train, test), peer = table.folds[0], get_model("catboost")
    X, y, batch = table.X.iloc[train], table.y.iloc[train], table.X.iloc[np.resize(test, 10_000)]
    get_model("npt").build(table.is_classification).fit(X, y).to_onnx(folder / "onnx", X)
    session = onnxruntime.InferenceSession(folder / "onnx")
    ours = serve("onnx", folder / "onnx", feed(session, batch[:1]), feed(session, batch))
    X, batch = peer.prepare(X, batch)
    trees = peer.build(table.is_classification).fit(X, y, cat_features=inputs.categorical_columns(X))
    trees.save_model(str(folder / "catboost"))
    theirs = serve("catboost", folder / "catboost", batch[:1].astype(object).to_numpy().tolist(), batch)
    for name, own, other in zip(MEASURES, ours, theirs, strict=True):
        yield {"table": table.name, "measure": name, "ours": own, "CatBoost": other, "ratio": own / other}


def compare(name: str, model: Any, X: pd.DataFrame, X_test: pd.DataFrame, folder: Path) -> Rows:
    try:
        model.to_onnx(folder / "onnx", X)
    except ValueError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return
    session, is_classifier = onnxruntime.InferenceSession(folder / "onnx"), hasattr(model, "classes_")
    found = session.run(None, feed(session, X_test))[-1]
    expected = (model.predict_proba if is_classifier else model.predict)(X_test).reshape(found.shape)
    errors = np.abs(found - expected).max(1) / expected.std(0).max()
    yield {
        "table": name,
        "rows": len(errors),
        "beyond 0.001 deviations": int((errors > 1e-3).sum()),
        "the largest of the others": errors[errors <= 1e-3].max(initial=0),
        "the largest": errors.max(),
        "file, MB": (folder / "onnx").stat().st_size / 1e6,
    }


def agreement(path: Path, folder: Path) -> Rows:
    table = load_table(path)
    X, X_test = (table.X.iloc[rows[:30_000]] for rows in table.folds[0])
    model = get_model("npt", effort=0.25, transductive=False).build(table.is_classification)
    yield from compare(table.name, model.fit(X, table.y.iloc[table.folds[0][0][:30_000]]), X, X_test, folder)


def million(folder: Path) -> Rows:
    (X, y), X_test = poker_hands(1_000_000, 0), poker_hands(10_000, 1)[0]
    model = get_model("npt", max_steps=500, transductive=False).build(True).fit(X, y)
    yield from compare("poker", model, X, X_test, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["speed", "agreement", "million"])
    parser.add_argument("tables", nargs="*", type=Path)
    args, studies = parser.parse_args(), {"speed": speed, "agreement": agreement}
    with (
        tempfile.TemporaryDirectory() as scratch,
        warnings.catch_warnings(action="ignore", category=DataWarning),
    ):
        if args.study == "million":
            print_rows(million(Path(scratch)))
        else:
            print_rows(row for path in args.tables for row in studies[args.study](path, Path(scratch)))
