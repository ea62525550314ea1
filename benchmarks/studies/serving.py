"""A file from `to_onnx` in ONNX Runtime. These studies need onnxruntime and the `onnx` extra."""

import json
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import inputs
from harness.models import get_model
from harness.study import Rows, Split, study

from studies.onnx_feed import feed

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


def exported(model: Any, X: pd.DataFrame, path: Path) -> Any:
    """Write the model's file, and open a session on it."""
    import onnxruntime

    model.to_onnx(path, X)
    return onnxruntime.InferenceSession(path)


@study("california_housing")
def serving(split: Split) -> Rows:
    """The times and peak memory of our ONNX file and of CatBoost's own file, each in a fresh process."""
    batch, peer = split.X_test.iloc[np.arange(10_000) % len(split.X_test)], get_model("catboost")
    with tempfile.TemporaryDirectory() as folder:
        session = exported(split.fit(), split.X_train, path := Path(folder, "model"))
        ours = serve("onnx", path, feed(session, batch[:1]), feed(session, batch))
        X, batch = peer.prepare(split.X_train, batch)
        trees = peer.build(split.is_classification)
        trees.fit(X, split.y_train, cat_features=inputs.categorical_columns(X)).save_model(str(path))
        theirs = serve("catboost", path, batch[:1].astype(object).to_numpy().tolist(), batch)
    for name, own, other in zip(MEASURES, ours, theirs, strict=True):
        yield {"measure": name, "ours": own, "CatBoost": other, "ratio": own / other}


@study("credit_g,house_prices,sick,vehicle,phoneme,california_housing")
def onnx_agreement(split: Split) -> Rows:
    """How far an ONNX file's answers lie from those of `predict`, and the file's size."""
    model = split.fit(effort=0.25, transductive=False)
    with tempfile.TemporaryDirectory() as folder:
        session = exported(model, split.X_train, path := Path(folder, "model"))
        name = "probabilities" if split.is_classification else "prediction"
        found, megabytes = session.run([name], feed(session, split.X_test))[0], path.stat().st_size / 1e6
    expected = getattr(model, "predict_proba", model.predict)(split.X_test).reshape(found.shape)
    yield {
        "training rows": len(split.X_train),
        "file, MB": megabytes,
        "largest difference, in deviations": np.abs(found - expected).max() / expected.std(0).max(),
    }
