"""What the package imports, and in which direction."""

import ast
import inspect
import re
from collections import Counter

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


def test_a_constants_name_has_one_meaning():
    names = Counter(
        node.id
        for path in PACKAGE.rglob("*.py")
        for statement in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(statement, ast.Assign)
        for node in ast.walk(statement.targets[0])
        if isinstance(node, ast.Name) and node.id.isupper() and len(node.id) > 1
    )
    assert "TAPER" in names and not [name for name, count in names.items() if count > 1]
