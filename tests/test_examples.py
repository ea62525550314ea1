import doctest
import os
import re
import runpy
import subprocess
import sys

import dask.dataframe as dd
import matplotlib
import numpy as np
import pytest
from distributed import Client
from support import ROOT, table, tiny

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor, NPTSurvival, nest
from npt_sklearn._model.predictor import Predictor
from npt_sklearn.nn import _blocks

matplotlib.use("Agg")

PRINTS = {
    "demo": r"(?s)NPTClassifier +0\.\d+ +0\.9.*\(text\).*cover (8[5-9]|9[0-5])%.*\nseller +S-\d+ +[+-]\d"
    r".*forecast is off by \d%, and last year's sales by \d\d%"
    r".*without the orders +0\.[4-6].*as they are +0\.[78]",
    "embed": r"vectors: (0\.[89]|1\.0)",
    "explain": r"Most important: bmi s5",
    "imputation": r"restored: (8\d|9\d|100)%",
    "inspect_model": r"changes by \+[1-9]\d+%",
    "neighbors": r"cultivar (\d), which is really \1",
    "pipeline": r"R2 on the test rows: 0\.[2-9]",
    "quantiles": r"cover [89]\d%",
    "serve": r"89 requests, of which (9\d|100)%",
    "several_targets": r"\[0\.[1-9]\d* +0\.[6-9]",
    "unlabeled": r"features: (0\.[89]|1\.0)",
    "with_context": r"With all 1347: 0\.9",
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "demo" else pytest.mark.slow) for name in PRINTS]
)
def test_example(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(PRINTS[name], capsys.readouterr().out)


@pytest.mark.slow
def test_the_dask_example_searches_on_local_workers():
    script = ROOT / "examples" / "dask_grid_search.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert re.search(r"Best: \{'dropout': 0\.[02]\}, with log loss 0\.[0-3]", done.stdout)


@pytest.mark.slow
def test_the_grid_search_prints_only_its_result_and_writes_no_file(tmp_path):
    tmp_path.chmod(0o555)
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / "grid_search.py"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (0, "", [])
    assert re.fullmatch(r"Best log loss 0\.[01].*\n", done.stdout)


def test_dask_scores_each_partition_as_the_model_does_with_one_copy_of_it(monkeypatch):
    from dask_scoring import score

    X, y = table(300)
    model = tiny(NPTClassifier, transductive=False).fit(X[:100], y[:100] > 1)
    os.mkdir("table")
    for number, part in enumerate([X[:150], X[:0], X[150:151], X[151:]]):
        part.to_parquet(f"table/{number}.parquet", index=True)
    expected, built, real = model.predict_proba(X), [], Predictor.__init__
    monkeypatch.setattr(Predictor, "__init__", lambda *args: built.append(1) or real(*args))
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    with Client(n_workers=2, threads_per_worker=1, **loopback) as client:
        scores = score(client, model, dd.read_parquet("table")).compute()
    np.testing.assert_allclose(scores.loc[X.index], expected, atol=1e-5)
    assert list(scores) == ["p_False", "p_True"] and 1 <= len(built) <= 2


@pytest.mark.parametrize(
    "documented",
    [
        NPTClassifier,
        NPTRegressor,
        NPTImputer,
        NPTSurvival,
        nest,
        _blocks.MAB,
        _blocks.SetTransformer,
    ],
)
def test_docstring_examples(documented):
    names = {documented.__name__: documented, "torch": _blocks.torch}
    example = doctest.DocTestParser().get_doctest(documented.__doc__, names, documented.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor, NPTImputer, NPTSurvival])
def test_each_parameter_is_documented_with_its_default(cls):
    found = dict(re.findall(r"^(\w+) : .*default=(.*)$", cls.__doc__, re.MULTILINE))
    assert found == {name: repr(value).replace("'", '"') for name, value in cls().get_params().items()}
