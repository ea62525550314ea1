"""Each study runs from end to end on a tiny table, with tiny models."""

import re
import sys
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import gpu
import numpy as np
import pandas as pd
import publish
import pytest
import study
from harness import models, scores
from harness.local import load_table
from harness.study import STUDIES, Split, print_rows
from studies import children, entities, parts, poker, scale, serving, tasks, workplace
from support import ROOT, tiny

from npt_sklearn import NPTImputer, NPTRegressor, __version__

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def split(tmp_path, monkeypatch):
    """A small table, which is also in `tmp_path`. Our estimators are tiny, and CatBoost is a quick peer."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    (tmp_path / "classic").mkdir()
    X.assign(target=X["a"] * X["b"]).to_parquet(tmp_path / "classic" / "product.parquet")
    sizes = {"n_estimators": 2, "embedding_dim": 4, "n_layers": 2, "max_steps": 12, "learning_rate": 0.02}
    monkeypatch.setitem(models.BUILT_IN, "npt", models.get_model("npt", **sizes))
    monkeypatch.setitem(models.BUILT_IN, "catboost", models.get_model("hgb", max_iter=5))
    monkeypatch.setattr(tasks, "NPTImputer", lambda **params: tiny(NPTImputer))
    return Split(load_table(tmp_path / "classic" / "product.parquet"))


def assert_finite(rows):
    figures = pd.DataFrame(rows).select_dtypes("number")
    assert figures.size and np.isfinite(figures).all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "measure",
    [
        parts.parts,
        parts.regions,
        tasks.intervals,
        tasks.imputation,
        tasks.explain,
        workplace.append,
        serving.onnx_agreement,
    ],
    ids=lambda measure: measure.__name__,
)
def test_a_study_of_a_table_gives_finite_figures(measure, split):
    assert_finite(measure(split))


@pytest.mark.slow
def test_a_study_of_generated_tables_gives_finite_figures(split):
    assert_finite(children.child_targets(n_train=600))


def test_new_entities_are_never_trained_on_and_known_ones_are(split, monkeypatch):
    seen = {}

    def scored(table, tested, seed, groups=None):
        shared = names[tested].isin(names[~tested]).mean()
        seen[seed, "entity" in table.X, groups is not None, round(shared)] = shared
        return pd.Series({"error": 2.0 if groups is not None else 3 - round(shared), "coverage": 80 + seed})

    names = pd.Series(np.arange(300) // 10)
    monkeypatch.setattr(entities, "scored", scored)
    rows = list(entities.entities(Split(replace(split.dataset, X=split.dataset.X.assign(entity=names)))))
    assert len(seen) == 3 * 2 * 3 and all(share == 0 or share > 0.9 for share in seen.values())
    assert [list(row.values()) for row in rows] == [[has_id, 3, 1.5, 81, 2, 81] for has_id in ("yes", "no")]


def test_the_command_finds_its_table_and_saves_for_the_page(split, tmp_path, capsys, monkeypatch):
    study.main(["regions", f"--data-dir={tmp_path}", "--datasets=product", f"--out={tmp_path / 'studies'}"])
    header, _, line = capsys.readouterr().out.splitlines()
    assert "by nearness" in header and line.startswith("| product")
    monkeypatch.setattr(scores, "FOLDER", tmp_path)
    assert "|product|" in publish.fill("<!-- study: regions --><!-- end -->").replace(" ", "")
    assert scores.our_versions() == [__version__]
    with pytest.raises(SystemExit):
        study.main(["regions", f"--data-dir={tmp_path}"])
    assert "has no table phoneme" in capsys.readouterr().err


def test_the_docs_name_every_study_and_no_other():
    page = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    assert set(re.findall(r"<!-- study: ([a-z-]+)", page)) == set(STUDIES)


def test_rows_show_as_they_come_and_their_text_stays_text(capsys):
    def study():
        yield {"a|b": "007", "error": 1 / 3}
        assert capsys.readouterr() == ("", "a|b: 007; error: 0.3333\n")
        yield {"a|b": "1e3", "error": "<none>"}

    print_rows(study())
    header, _, *lines = capsys.readouterr().out.replace(" ", "").splitlines()
    assert [header, *lines] == [r"|a\|b|error|", "|007|0.3333|", "|1e3|&lt;none&gt;|"]


def test_without_attention_between_datapoints_the_context_has_no_effect(split):
    model = split.npt(skorch_callbacks=[parts.HoldAtZero(parts.DATAPOINTS)], transductive=False)
    X, y = split.X_train, split.y_train
    expected = model.fit(X, y).predict(split.X_test)
    np.testing.assert_allclose(model.with_context(X[:9], y[:9]).predict(split.X_test), expected, atol=1e-6)


def test_the_gpu_benchmark_runs_with_the_cpu_in_its_place(monkeypatch):
    def regressor(device, **params):
        automatic = {"n_estimators": 3, "embedding_dim": 4, "batch_size": 32} if device == "stand-in" else {}
        return NPTRegressor(device="cpu", **automatic | params)

    monkeypatch.setattr(gpu, "NPTRegressor", regressor)
    rows = list(gpu.compare("stand-in", (100,), max_steps=2))
    assert [row["sizes"] for row in rows] == ["automatic", "the CPU's", "automatic"] * 2
    for cpu, same_sizes, own_sizes in rows[:3], rows[3:]:
        assert same_sizes["RMSE"] == pytest.approx(cpu["RMSE"])
        assert own_sizes["RMSE"] != pytest.approx(cpu["RMSE"])


def test_a_scale_case_reports_its_error_and_the_peak_after_each_stage(monkeypatch):
    usage, per_gigabyte = SimpleNamespace(ru_maxrss=0), 1e9 if sys.platform == "darwin" else 1e6

    class Hungry(NPTRegressor):
        def fit(self, X, y):
            usage.ru_maxrss = 2 * per_gigabyte
            return super().fit(X, y)

        def predict(self, X):
            usage.ru_maxrss = 3 * per_gigabyte
            return super().predict(X)

    monkeypatch.setattr("npt_sklearn.NPTRegressor", Hungry)
    monkeypatch.setattr(pytest.importorskip("resource"), "getrusage", lambda who: usage)
    row = scale.measure("friedman1", 300, 100, {"max_steps": 60, "n_estimators": 2})
    assert row["error"] < 4 and (row["peak GB after fit"], row["after predict"]) == (2, 3)


def test_the_gpu_command_writes_what_it_prints_and_fails_with_a_check(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(gpu, "CHECKS", {"sound": lambda device: None, "broken": lambda device: 1 / 0})
    monkeypatch.setattr(gpu, "poker", partial(gpu.poker, n_rows=500, max_steps=2))
    monkeypatch.setattr(gpu, "compare", lambda device: [])
    monkeypatch.setattr(sys, "argv", ["", "--device=cpu", f"--out={tmp_path / 'out'}"])
    assert gpu.main() == 1
    printed = capsys.readouterr().out
    assert printed == (tmp_path / "out").read_text(encoding="utf-8")
    assert all(
        part in printed for part in ("torch: ", "sound; result: passed", "ZeroDivisionError", "rows a minute")
    )


def test_each_stage_of_the_gpu_command_fails_alone(monkeypatch, tmp_path, capsys):
    def regressor(architecture, **params):
        assert architecture == "paper"
        return tiny(NPTRegressor, architecture, max_steps=1)

    monkeypatch.setattr(gpu, "CHECKS", {})
    monkeypatch.setattr(gpu, "poker_hands", lambda *_: 1 / 0)
    monkeypatch.setattr(gpu, "NPTRegressor", regressor)
    monkeypatch.setattr(gpu, "compare", partial(gpu.compare, row_counts=(100,)))
    monkeypatch.setattr(sys, "argv", ["", "--device=cpu", f"--out={tmp_path / 'out'}"])
    assert gpu.main() == 1
    printed = capsys.readouterr().out
    assert "poker; result: FAILED" in printed and "compact, 100 rows; result: FAILED" in printed
    assert printed.count("architecture: paper") == 3


def test_poker_hands_come_as_often_as_they_should():
    hands, kinds = poker.poker_hands(120_000, 0)
    expected = {
        "nothing": 1302540,
        "pair": 1098240,
        "two pairs": 123552,
        "three": 54912,
        "straight": 10200,
        "flush": 5108,
        "full house": 3744,
    }
    shares = kinds.value_counts(normalize=True)
    assert [shares[kind] * 2598960 / count for kind, count in expected.items()] == pytest.approx(
        [1] * 7, rel=0.2
    )
    assert hands.shape == (120_000, 10) and len(hands.select_dtypes("category").columns) == 5


@pytest.mark.slow
def test_the_search_refits_with_the_best_parameters_of_its_space(split, monkeypatch):
    monkeypatch.setattr(parts, "SPACE", {"p_target": [1.0, 0.2]})  # The first lets no row see a label.
    (row,) = parts.search(split)
    assert row["p_target"] == 0.2 and row["error ÷ the default's"] != 1
