import doctest
import re
import runpy
import subprocess
import sys

import matplotlib
import pytest
from support import ROOT, table

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor
from npt_sklearn.nn import _blocks

matplotlib.use("Agg")

PRINTS = {
    "demo": r"NPTClassifier +0\.\d+ +0\.9(?s:.*)NPTRegressor +5\d\.",
    "embed": r"vectors: (0\.[89]|1\.0)",
    "grid_search": r"Best log loss 0\.[01]",
    "imputation": r"restored: (8\d|9\d|100)%",
    "inspect_model": r"changes by \+[1-9]\d+%",
    "neighbors": r"cultivar (\d), which is really \1",
    "pipeline": r"R2 on the test rows: 0\.[2-9]",
    "quantiles": r"cover [89]\d%",
    "several_targets": r"\[0\.[1-9]\d* +0\.[7-9]",
    "unlabeled": r"features: (0\.[89]|1\.0)",
    "with_context": r"With all 1347: 0\.9",
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", PRINTS)
def test_example(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(PRINTS[name], capsys.readouterr().out)


def test_the_dask_example_searches_on_local_workers():
    script = ROOT / "examples" / "dask_grid_search.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert re.search(r"Best: \{'dropout': 0\.[02]\}, with log loss 0\.[0-3]", done.stdout)


def test_the_shap_recipe_finds_the_columns_that_matter(monkeypatch):
    pytest.importorskip("shap")
    X, y = table(100)
    X.assign(high=y > y.mean()).to_csv("table.csv", index=False)
    monkeypatch.setattr(sys, "argv", ["", "table.csv", "high"])
    explanation = runpy.run_path(str(ROOT / "examples" / "shap_values.py"))["explanation"]
    assert set(X.columns[abs(explanation.values).mean(0).argsort()[-2:]]) == {"size", "colour"}


@pytest.mark.parametrize(
    "documented",
    [
        NPTClassifier,
        NPTRegressor,
        NPTImputer,
        _blocks.MAB,
        _blocks.SetTransformer,
    ],
)
def test_docstring_examples(documented):
    names = {documented.__name__: documented, "torch": _blocks.torch}
    example = doctest.DocTestParser().get_doctest(documented.__doc__, names, documented.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor, NPTImputer])
def test_each_parameter_is_documented_with_its_default(cls):
    found = dict(re.findall(r"^(\w+) : .*default=(.*)$", cls.__doc__, re.MULTILINE))
    assert found == {name: repr(value).replace("'", '"') for name, value in cls().get_params().items()}
