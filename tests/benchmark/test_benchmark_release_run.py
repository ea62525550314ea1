"""An output folder of version 0.1.0 must go on loading. Never write it again.

It came from this command in `release_run/`, less the plot:

    openml_benchmark.py --data-dir tables --models npt,hgb --param max_steps=40 --param n_estimators=2 \\
        --max-folds 2 --save-predictions --out out
"""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from harness import runner
from sklearn.metrics import log_loss, root_mean_squared_error

RUN = Path(__file__).parent / "release_run"
OPTIONS = (
    *("--data-dir", RUN / "tables", "--models", "npt,hgb", "--param", "max_steps=40"),
    *("--param", "n_estimators=2", "--save-predictions"),
)


@pytest.fixture
def recorded(tmp_path):
    """The old results, with a copy of their folder where `benchmark` writes. Only the fits are copied."""
    shutil.copytree(RUN / "out", tmp_path / "out", ignore=shutil.ignore_patterns("results.csv", "report.md"))
    return pd.read_csv(RUN / "out" / "results.csv")


def stored_files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/*")}


def figures(report):
    """The first cell of each line of the tables -> the numbers in that line."""
    lines = [line.strip("| ").split("|", 1) for line in report.splitlines() if line.startswith("|")]
    found = {name.strip(): [float(x) for x in re.findall(r"\d+\.?\d*", rest)] for name, rest in lines}
    return {name: numbers for name, numbers in found.items() if numbers}


def test_with_the_same_versions_it_resumes_without_a_fit_and_reports_the_same(
    benchmark, recorded, monkeypatch
):
    versions = dict(zip(recorded["model"], map(json.loads, recorded["versions"]), strict=True))
    monkeypatch.setattr(runner, "versions_of", lambda model, _: versions[model.name])
    monkeypatch.setattr(runner, "attempt", lambda job: pytest.fail(f"{job.model.name} was fitted again"))
    run = benchmark(*OPTIONS, "--max-folds", 2)

    assert run.status == 0
    assert stored_files(run.out) == stored_files(RUN / "out")
    kept = recorded.columns.drop("format")
    pd.testing.assert_frame_equal(run.results[kept], recorded[kept])
    expected = figures((RUN / "out" / "report.md").read_text(encoding="utf-8"))
    assert list(expected) == ["npt", "hgb", "amounts", "kinds"]
    assert figures(run.report) == expected
    for fit in run.results.itertuples():
        rows = pd.read_csv(run.out / fit.predictions)
        if fit.dataset == "kinds":
            assert log_loss(rows["truth"], rows.filter(regex="^p_")) == pytest.approx(fit.log_loss)
        else:
            assert root_mean_squared_error(rows["truth"], rows["prediction"]) == pytest.approx(fit.rmse)


def test_other_code_fits_again_and_keeps_the_old_fits(benchmark, recorded, monkeypatch):
    monkeypatch.setattr("harness.versions._source_hash", lambda package: "changed")
    run = benchmark(*OPTIONS, "--max-folds", 1, "--datasets", "amounts")

    assert run.status == 0
    ours = run.results.set_index("model").loc["npt"]
    assert ours["status"] == "ok" and ours["predictions"] not in set(recorded["predictions"])
    assert stored_files(run.out).items() > stored_files(RUN / "out").items()
