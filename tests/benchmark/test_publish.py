"""The docs' figures are those of the committed scores, and a run replaces only what it should."""

import json
import re

import pandas as pd
import publish
import pytest
from harness import scores
from harness.text import figure
from support import ROOT

OURS = {"npt_sklearn": "9.0", "source": "abc"}


@pytest.fixture
def take(tmp_path, monkeypatch):
    """Publish a run of a model's errors by table, with the scores and the pages in an empty folder."""
    monkeypatch.setattr(scores, "FOLDER", tmp_path / "scores")
    monkeypatch.setattr(publish, "DOCS", tmp_path)
    monkeypatch.setattr(publish, "PAGES", [])
    (tmp_path / "images").mkdir()

    def take(suite, model, errors, *, seed=0, folds=1, cpu=1.0, wall=1.0, versions=OURS, **changes):
        row = {"model": model, "status": "ok", "threads": 1, "params": json.dumps({"random_state": seed})}
        row |= {"fit_cpu_s": cpu - 0.5, "predict_cpu_s": 0.5, "fit_s": wall - 0.5, "predict_s": 0.5}
        row |= {"versions": json.dumps(versions if model.startswith("npt") else {})} | changes
        rows = [row | {"dataset": t, "rmse": e, "fold": f} for t, e in errors.items() for f in range(folds)]
        pd.DataFrame(rows).to_csv(tmp_path / "results.csv", index=False)
        publish.main([suite, str(tmp_path)])

    return take


def line(table, start):
    """The other cells of the line that starts so."""
    (found,) = (each for each in publish.TABLES[table]().splitlines() if each.startswith(f"| {start}"))
    return [cell.strip() for cell in found.split("|")[2:-1]]


@pytest.mark.parametrize("page", publish.PAGES, ids=lambda page: page.name)
def test_a_page_shows_the_committed_scores(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- scores: " in text and publish.fill(text) == text


def test_the_scores_are_of_one_version():
    assert len(scores.our_versions()) <= 1


def test_the_readme_has_no_figure_of_its_own():
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    prose = re.sub(r"<!-- scores:.*?<!-- end -->|```.*?```|Python 3\.\d+", "", text, flags=re.DOTALL)
    assert not re.findall(r".*\d.*", prose)


def test_without_scores_of_ours_every_place_says_so(take):
    take("panels", "ets", {"tourism": 2.0})
    places = [f"scores: {name}" for name in publish.TABLES | publish.FIGURES] + ["study: parts"]
    for place in places:
        page = publish.fill(f"Before<!-- {place} -->stale<!-- end -->After")
        assert re.fullmatch("Before.*not measured.*After", page, re.I | re.DOTALL) and "stale" not in page


def test_the_headline_is_of_the_tables_that_were_set_aside(take, tmp_path):
    ours = {"college": 0.9, "beps": 1.6, "biomass": 2.5, "wage": 0.1}  # The last shaped the defaults.
    take("everyday", "npt", ours, cpu=6)
    take("everyday", "catboost-stopped", dict.fromkeys(ours, 2.0), cpu=2)
    # The ratios are 0.45, which counts as 0.5 in the mean, 0.8 and 1.25.
    assert line("headline", "Small") == ["0.794", "0.800", "2 of 3", "3.0", "–"]
    assert line("groups", "Tuned on: everyday")[:4] == ["0.500", "0.050", "0.050", "1 of 1"]
    assert (tmp_path / publish.PLOT).exists() and publish.PLOT in publish.TABLES["plot"]()


def test_errors_are_means_over_seeds_and_a_run_replaces_only_its_own(take):
    take("panels", "ets", {"tourism": 4.0, "cigar": 4.0})
    take("panels", "npt", {"tourism": 1.0, "cigar": 1.0}, cpu=5)
    take("panels", "npt", {"tourism": 9.0}, seed=1, cpu=99)
    take("panels", "npt", {"tourism": 2.0}, seed=1, cpu=99)
    assert line("panels", "tourism")[:3] == ["1.500", "0.375", "5.0 / 1.0"]
    assert line("groups", "Tuned on: forecasts")[-1] == "1 to 2 / 1"


def test_scores_of_other_code_of_ours_go_and_those_of_peers_stay(take):
    take("panels", "ets", {"tourism": 4.0})
    take("panels", "npt", {"tourism": 1.0}, seed=1, versions={"npt_sklearn": "8.0", "source": "old"})
    take("panels", "npt", {"tourism": 3.0})
    assert line("panels", "tourism")[1] == "0.750" and scores.our_versions() == ["9.0"]


def test_default_threads_give_a_ratio_of_wall_times_and_move_no_other_figure(take):
    take("nested", "catboost-stopped", {"icu": 2.0}, folds=2, cpu=2, wall=50)
    take("nested", "npt", {"icu": 1.8}, folds=2, cpu=4, wall=70)
    take("nested", "catboost-stopped", {"icu": 9.0}, cpu=9, wall=2, threads="default")
    take("nested", "npt, default threads", {"icu": 1.0}, cpu=9, wall=7, threads="default")
    assert line("headline", "Child rows") == ["0.900", "0.900", "1 of 1", "2.0", "3.5"]


def test_a_time_says_so_if_it_is_of_only_some_tables(take):
    take("panels", "ets", {"tourism": 2.0})
    take("panels", "ets", {"cigar": 2.0}, cpu=float("nan"))
    take("panels", "npt", {"tourism": 1.0, "cigar": 1.0}, cpu=3)
    assert line("headline", "Forecasts")[2:4] == ["2 of 2", "3.0 (1 timed)"]


def test_a_run_that_lacks_a_fold_of_a_table_is_not_compared_there(take):
    take("panels", "ets", {"tourism": 2.0}, folds=2)
    take("panels", "npt", {"tourism": 1.0})
    assert line("headline", "Forecasts")[0] == "not measured"


def test_censored_times_are_compared_with_each_tables_better_peer_and_its_time(take):
    take("survival", "cox", {"pbc": 1.0, "std": 4.0}, cpu=2)
    take("survival", "survival-forest", {"pbc": 2.0, "std": 3.0}, cpu=8)
    take("survival", "npt", {"pbc": 1.5, "std": 1.5}, cpu=4)
    assert line("survival", "pbc")[1:3] == ["1.500", "4.0 / 2.0"]
    assert line("survival", "std")[1:3] == ["0.500", "4.0 / 8.0"]


def test_a_forecasts_intervals_are_compared_too(take):
    take("panels", "ets", {"tourism": 1.0}, pinball=4, coverage=0.8, coverage_late=0.7)
    take("panels", "npt", {"tourism": 1.0}, pinball=3, coverage=0.9, coverage_late=0.85)
    assert line("forecast-intervals", "Ours") == ["0.750", "90%", "85%"]


def test_a_run_with_failures_is_refused(take, capsys):
    with pytest.raises(SystemExit):
        take("workplace", "npt", {"mercedes": 1.0}, status="failed")
    assert "failures on mercedes" in capsys.readouterr().err and scores.read("workplace").empty


def test_a_run_of_an_earlier_release_is_taken_in(take):
    publish.main(["classic", str(ROOT / "tests" / "benchmark" / "release_run" / "out")])
    assert scores.means("classic", "error")["npt"].gt(0).all()


def test_a_figure_has_a_few_digits_and_no_exponent():
    values = [0.96432, 0.99, 1.00412, 117712.3, 0.0000123456, 90.0, float("nan"), "text"]
    assert list(map(figure, values)) == ["0.964", "0.990", "1.004", "117700", "0.0000123", "90", "–", "text"]
