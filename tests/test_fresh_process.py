"""What only a new interpreter can show. Its imports take seconds, so one process serves all these tests."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import table, tiny

from npt_sklearn import NPTRegressor

PROGRAM = """
import datetime, decimal, json, os, signal, sys
extras = "matplotlib openml dask distributed pyarrow polars catboost lightgbm xgboost pytabkit shap".split()
sys.modules.update(dict.fromkeys(extras))  # importing one now fails
import numpy as np, pandas as pd, npt_sklearn as npt

def report(name, value):
    print(json.dumps([name, value]), flush=True)

model, X = npt.load("model", device="cpu"), pd.read_csv("X.csv")
report("loaded", model.predict(X).tolist())
report("imports skorch", "skorch" in sys.modules)

if hasattr(os, "fork"):
    many = pd.concat([X.assign(size=X["size"] + i / 100) for i in range(25)])
    expected = model.set_params(n_jobs=2).predict(many)
    if os.fork() == 0:
        signal.alarm(60)
        report("forked", np.allclose(model.predict(many), expected, atol=1e-4))
        os._exit(0)
    os.wait()

report("fitted", npt.NPTRegressor(max_steps=2).fit([[0], [1], [2]], [0, 1, 2]).predict([[1]]).shape)

del sys.modules["polars"]
import polars as pl
times = [datetime.datetime(2020, month, 1, month) for month in (1, 2, 3)]
columns = {
    "x": [0.5, 2.0, 1.0], "n": [3, 1, 7], "word": ["a", "b", "a"], "flag": [True, False, True], "when": times,
    "day": [t.date() for t in times], "utc": [t.replace(tzinfo=datetime.UTC) for t in times],
    "span": [t - times[0] for t in times], "clock": [t.time() for t in times],
    "price": [decimal.Decimal(i) / 4 for i in range(3)],
}
frame = pl.DataFrame({name: [*cells, None] for name, cells in columns.items()}).cast({"word": pl.Categorical})
filled = npt.NPTImputer(max_steps=1, n_estimators=1).fit_transform(frame)
report("polars", [filled.schema == frame.schema, len(filled.drop_nulls())])

if sys.platform == "linux":
    import resource
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 10**9, used + 10**9))
    wide = np.random.default_rng(0).normal(size=(100, 600))
    try:
        npt.NPTRegressor(architecture="paper", device="cpu").fit(wide, wide[:, 0])
    except ValueError as error:
        report("too large", str(error))
    report("capped", npt.NPTRegressor(max_steps=2, device="cpu").fit(wide, wide[:, 0]).predict(wide).shape)
"""


class Reports(dict):
    def __missing__(self, name):
        pytest.fail(f"The process never reported {name!r}:\n{self['errors']}")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("fresh"), table()
    model = tiny(NPTRegressor).fit(X, y)
    model.save(folder / "model")
    X.to_csv(folder / "X.csv", index=False)
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=folder, capture_output=True, text=True)
    return Reports(map(json.loads, done.stdout.splitlines()), expected=model.predict(X), errors=done.stderr)


def test_a_loaded_model_predicts_the_same_and_needs_no_skorch(reports):
    np.testing.assert_allclose(reports["loaded"], reports["expected"], atol=1e-5)
    assert not reports["imports skorch"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_it_answers_in_a_forked_child(reports):
    assert reports["forked"]


def test_it_fits_and_predicts_without_any_extra(reports):
    assert reports["fitted"] == [1]


def test_polars_needs_no_pyarrow(reports):
    assert reports["polars"] == [True, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_under_a_memory_cap_a_large_fit_is_refused_and_a_small_one_runs(reports):
    assert "lower embedding_dim" in reports["too large"] and reports["capped"] == [100]
