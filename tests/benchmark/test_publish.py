"""The docs' tables are those of the committed scores, and a run replaces only its own."""

import re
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
        row |= {"fit_s": 0.6, "fit_cpu_s": 1.0, "predict_cpu_s": 0.1, "versions": "{}", "params": "{}"}
        pd.DataFrame([row | changes]).to_csv(tmp_path / "results.csv", index=False)
        return ["workplace", str(tmp_path)]

    return write


@pytest.mark.parametrize("page", publish.PAGES, ids=lambda page: page.name)
def test_a_page_shows_the_committed_scores(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- scores: " in text and publish.fill(text) == text


def test_the_readme_has_no_figure_of_its_own():
    text = publish.PAGES[1].read_text(encoding="utf-8")
    prose = re.sub(r"<!-- scores:.*?<!-- end -->|```.*?```|Python 3\.\d+", "", text, flags=re.DOTALL)
    assert not re.findall(r".*\d.*", prose)


def test_a_run_replaces_the_scores_of_its_own_seed_and_no_others(run, tmp_path):
    def scores():
        return pd.read_csv(publish.SCORES / "workplace.csv", index_col=publish.RUN)["error"]

    before = scores()
    publish.main(run(rmse=1234.0, params='{"random_state": 1}'))
    assert scores()[scores() != before].to_dict() == {("mercedes", "npt", 1): 1234}
    mean = (1234 + before["mercedes", "npt", 0] + before["mercedes", "npt", 2]) / 3
    page = (tmp_path / "page.md").read_text(encoding="utf-8")
    assert (
        f"|mercedes|{mean:.4g}|" in page.replace(" ", "") and "stale" not in page and page.endswith("After")
    )
    assert {path.name for path in (tmp_path / "images").iterdir()} == set(publish.PLOTS.values())


def test_the_headline_figures_are_of_the_tables_that_were_set_aside(run):
    ours = {"everyday": {"college": 0.9, "wage": 0.1}, "classic": {"diamonds": 3.6, "car": 0.1}}
    for study, errors in ours.items():
        scores = pd.DataFrame({"npt": errors, "catboost": 3.0, "catboost-stopped": 2.0})
        scores = scores.rename_axis(index="table", columns="model").stack()
        first = pd.DataFrame({"error": scores, "fit_cpu_s": 10 * scores, "seed": 0})
        pd.concat([first, first.assign(seed=1, fit_cpu_s=500)]).to_csv(publish.SCORES / f"{study}.csv")
    figures = [publish.FIGURES[name]() for name in ("wins_stopped", "gain_stopped", "fit_default")]
    assert figures == ["1 of 2", "5.1%", "0.8"]  # the ratio 0.45 counts as 0.5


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


def test_a_first_run_of_panels_starts_their_scores(run, tmp_path):
    for model, error in ("ets", 2.0), ("npt", 1.5):
        publish.main(["panels", run(dataset="tourism", model=model, rmsse=error)[1]])
    assert "|npt|1of1|0.750|" in publish.TABLES["panels_models"]().replace(" ", "")
