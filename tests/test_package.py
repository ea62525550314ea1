"""What the package imports, and in which direction."""

import ast
import inspect
import re
import subprocess
import sys

from support import ROOT

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor

PACKAGE = ROOT / "npt_sklearn"


def test_imports_point_down_the_map_of_the_code():
    page = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    order = re.findall(r"^\| `(\w+)(?:\.py|/)` \|", page.split("## The package")[1].split("\n## ")[0], re.M)
    assert set(order) == {path.stem for path in PACKAGE.iterdir()} - {"__init__", "__pycache__", "py"}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in [node.module.split(".")[0]] if node.module else [n.name for n in node.names]:
                    assert order.index(name) > order.index(parts[0]), f"{path} imports {name}"


def test_the_source_of_each_estimator_can_be_found():
    for cls in NPTClassifier, NPTImputer, NPTRegressor:
        assert f"class {cls.__name__}(" in inspect.getsource(cls)


def test_it_fits_and_predicts_without_any_extra():
    program = """
import sys
extras = "matplotlib openml dask distributed pyarrow polars catboost lightgbm xgboost pytabkit shap".split()
sys.modules.update(dict.fromkeys(extras))  # importing one now fails
import npt_sklearn
print(npt_sklearn.NPTRegressor(max_steps=2).fit([[0], [1], [2]], [0, 1, 2]).predict([[1]]).shape)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "(1,)\n", done.stderr
