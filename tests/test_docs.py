"""The README's and the manual's code runs as written, and the manual builds."""

import copy
import re
import subprocess
import sys

import matplotlib
import pytest
from sklearn.base import BaseEstimator
from support import ROOT

matplotlib.use("Agg")

START = ROOT / "docs" / "index.md"


def code_of(page):
    return "".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


@pytest.fixture(scope="module")
def started():
    """The names that Getting started leaves, from which the other pages go on."""
    names = {}
    exec(code_of(START), names)
    return names


def test_getting_started_learns(started):
    assert started["model"].score(started["X_test"], started["y_test"]) > 0.25


def test_the_readme_stands_alone():
    names = {}
    exec(code_of(ROOT / "README.md"), names)
    assert names["model"].score(names["X_test"], names["y_test"]) > 0.9


@pytest.mark.parametrize(
    "page", [p for p in sorted(START.parent.glob("*.md")) if p != START and code_of(p)], ids=lambda p: p.name
)
def test_a_page_runs_and_leaves_a_fitted_model(page, started, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {key: copy.deepcopy(v) if isinstance(v, BaseEstimator) else v for key, v in started.items()}
    exec(code_of(page), names)
    assert names["model"].n_steps_ > 0


def test_the_site_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    reference = (tmp_path / "api" / "index.html").read_text(encoding="utf-8")
    assert "Seconds for" in reference and "with_context" in reference and "{parameters}" not in reference


def test_every_file_that_the_docs_name_exists():
    pages = [ROOT / "README.md", *START.parent.glob("*.md")]
    pattern = r"\b(?:examples|benchmarks|npt_sklearn|tests)/[\w/]+\.py"
    named = {path for page in pages for path in re.findall(pattern, page.read_text(encoding="utf-8"))}
    assert named and not [path for path in named if not (ROOT / path).exists()]
