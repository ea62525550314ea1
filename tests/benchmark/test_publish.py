"""The docs' tables are those of the committed scores, and a run replaces only its own."""

import shutil

import pandas as pd
import publish
import pytest


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Write a run's results, with `publish` pointed at copies of the scores and the pages."""
    monkeypatch.setattr(publish, "SCORES", shutil.copytree(publish.SCORES, tmp_path / "scores"))
    monkeypatch.setattr(publish, "DOCS", tmp_path)
    monkeypatch.setattr(publish, "PAGES", [tmp_path / "page.md"])
    (tmp_path / "images").mkdir()
    (tmp_path / "page.md").write_text("Before\n<!-- scores: workplace -->stale<!-- end -->\nAfter")

    def write(**changes):
        row = {"dataset": "mercedes", "model": "npt", "fold": 0, "status": "ok", "log_loss": None}
        row |= {"fit_cpu_s": 1.0, "predict_cpu_s": 0.1, "versions": "{}"}
        pd.DataFrame([row | changes]).to_csv(tmp_path / "results.csv", index=False)
        return ["workplace", str(tmp_path)]

    return write


@pytest.mark.parametrize("page", publish.PAGES, ids=lambda page: page.name)
def test_a_page_shows_the_committed_scores(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- scores: headline -->" in text and publish.fill(text) == text


def test_a_run_replaces_its_own_scores_in_the_page_and_no_others(run, tmp_path):
    before = publish.means("workplace", "error")
    publish.main(run(rmse=before.loc["mercedes", "catboost-prepared"] / 4))
    page = (tmp_path / "page.md").read_text(encoding="utf-8")
    assert "|mercedes|0.250|" in page.replace(" ", "") and "stale" not in page and page.endswith("After")
    assert (publish.means("workplace", "error") != before).to_numpy().sum() == 1
    assert {path.name for path in (tmp_path / "images").iterdir()} == set(publish.PLOTS.values())


def test_an_everyday_table_is_judged_against_the_best_of_its_peers(run):
    errors = {"npt": [1, 1], "catboost": [4, 2], "catboost-stopped": [5, 0.5], "linear": [2, 3]}
    scores = pd.DataFrame(errors, index=pd.Index(["a", "b"], name="table")).rename_axis(columns="model")
    scores.stack().rename("error").to_csv(publish.SCORES / "everyday.csv")
    assert publish.ratios("everyday")["npt"].tolist() == [0.5, 2]


def test_a_run_with_failures_is_refused(run, capsys):
    before = publish.means("workplace", "error")
    with pytest.raises(SystemExit):
        publish.main(run(status="failed"))
    assert "failures on mercedes" in capsys.readouterr().err
    assert publish.means("workplace", "error").equals(before)
