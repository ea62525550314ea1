"""The command line on local tables: results, resuming and failures."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from harness import store, versions
from harness.fitting import limited_threads
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold

RIDGE = "sklearn.linear_model:Ridge"
LOGISTIC = "sklearn.linear_model:LogisticRegression"


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


def counted(journal, more=""):
    return f"benchmark_probes:Counted(journal={str(journal)!r}{more})"


def fits(journal):
    return len(list(journal.iterdir()))


def test_results_match_a_plain_scikit_learn_loop(benchmark, tables, frames):
    run = benchmark("--data-dir", tables, "--models", "hgb(max_iter=9)", "--max-folds", 2, plot=True)
    X, y = frames["amounts"].drop(columns="target"), frames["amounts"]["target"]
    expected = [
        root_mean_squared_error(
            y[test],
            HistGradientBoostingRegressor(max_iter=9).fit(X.iloc[train], y[train]).predict(X.iloc[test]),
        )
        for train, test in list(KFold(5, shuffle=True, random_state=0).split(X))[:2]
    ]
    assert run.status == 0
    assert run.results["rmse"][:2].tolist() == pytest.approx(expected)
    assert (run.results[["fit_s", "fit_cpu_s", "predict_s", "threads"]] > 0).all(axis=None)
    assert set(run.results["device"]) == {"cpu"}
    assert json.loads(run.results["params"][0])["max_iter"] == 9
    assert json.loads(run.results["versions"][0])["numpy"] == np.__version__
    assert (run.out / "error_vs_time.png").read_bytes().startswith(b"\x89PNG")
    assert "4/4" in run.stderr  # the progress bar


def test_probabilities_are_matched_to_labels_by_name(benchmark, tables):
    models = f"{LOGISTIC},benchmark_probes:Reversed"
    run = benchmark("--data-dir", tables, "--models", models, "--max-folds", 1, "--save-predictions")
    assert run.results["dataset"].tolist() == ["kinds"] * 2  # classifiers skip the regression table
    assert run.results["log_loss"][0] == pytest.approx(run.results["log_loss"][1])
    row = run.results.iloc[1]
    saved = pd.read_csv(run.out / row["predictions"])
    probabilities = saved[["p_a", "p_m", "p_z"]]
    assert row["log_loss"] == pytest.approx(log_loss(saved["truth"], probabilities))
    assert row["roc_auc"] == pytest.approx(roc_auc_score(saved["truth"], probabilities, multi_class="ovr"))
    assert row["accuracy"] == pytest.approx((saved["truth"] == saved["prediction"]).mean())


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_results(script, benchmark, tables, journal):
    args = ["--data-dir", tables, "--models", counted(journal, ",die_in=[3]")]
    killed = script(*args)
    assert killed.status not in (0, 1, 2)
    assert killed.results["fold"].tolist() == [0, 1]

    resumed = benchmark(*args)
    assert resumed.status == 0
    assert fits(journal) == 3 + 3
    assert resumed.results["rmse"].tolist() == benchmark(*args, out="fresh").results["rmse"].tolist()


def test_only_an_identical_fit_is_reused(benchmark, tables, frames, journal, monkeypatch):
    def fits_after(*args, more=""):
        assert (
            benchmark(
                "--data-dir", tables, "--models", counted(journal, more), "--max-folds", 1, *args
            ).status
            == 0
        )
        return fits(journal)

    assert [fits_after(), fits_after(), fits_after(more=",alpha=2"), fits_after()] == [1, 1, 2, 2]
    assert fits_after("--threads", 2) == 3
    assert [fits_after("--save-predictions"), fits_after("--save-predictions")] == [4, 4]

    frames["amounts"].loc[7, "size"] += 1e-6
    frames["amounts"].to_parquet(tables / "amounts.parquet")
    assert fits_after() == 5
    monkeypatch.setattr(versions, "_installed", lambda name: "99.0")
    assert fits_after() == 6


def test_edited_source_is_refitted(benchmark, tables, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    errors = []
    for base in ("linear_model import Ridge", "dummy import DummyRegressor"):
        (tmp_path / "edited_model.py").write_text(f"from sklearn.{base} as Base\nclass Model(Base): pass\n")
        run = benchmark("--data-dir", tables, "--models", "edited_model:Model", "--max-folds", 1)
        errors.append(run.results["rmse"][0])
        del sys.modules["edited_model"]  # as in a new process
        versions._source_hash.cache_clear()
    assert errors[1] > 3 * errors[0]


def test_stored_fits_that_are_damaged_or_from_the_future(benchmark, tables, journal):
    args = ["--data-dir", tables, "--models", counted(journal), "--max-folds", 1]
    (path,) = (benchmark(*args).out / "fits").iterdir()
    path.write_text(path.read_text()[:40])
    assert (benchmark(*args).status, fits(journal)) == (0, 2)
    path.write_text(json.dumps({"format": store.FORMAT + 1}))
    assert "newer version" in benchmark(*args).stderr


def test_failures_stay_in_the_averages_and_set_the_exit_status(benchmark, tables, frames):
    # The largest target is in the training rows of four folds.
    flaky = f"benchmark_probes:Counted(fail_above={frames['amounts']['target'].max() - 1e-6})"
    (tables / "broken.parquet").write_text("not parquet")
    run = benchmark("--data-dir", tables, "--models", f"{RIDGE},{flaky}")
    assert run.status == 1
    assert run.results.query("dataset == 'amounts'")["status"].value_counts().to_dict() == {
        "ok": 6,
        "failed": 4,
    }
    line = next(line for line in run.report.splitlines() if line.startswith("| benchmark"))
    assert [cell.strip() for cell in line.split("|")][2:9] == [
        "1",
        "1",
        "2.000",
        "failed",
        "0",
        "failed",
        "2.00",
    ]
    assert "has no result there:** broken" in run.report
    assert r"too &lt;b&gt;large&lt;/b&gt; \| sorry" in run.report


def test_baselines_stand_in_for_fits(benchmark, tables, tmp_path):
    lines = [f"amounts,{model},{fold},{10 + fold}" for model in ("catboost", "hgb") for fold in range(5)]
    (tmp_path / "old.csv").write_text("\n".join(["table,model,fold,error", *lines]))
    args = ["--models", f"{RIDGE},hgb", "--max-folds", 2, "--baselines", tmp_path / "old.csv"]
    run = benchmark("--data-dir", tables, *args)
    hgb = run.results.query("model == 'hgb'").groupby("dataset")["status"].agg(set)
    assert hgb.to_dict() == {"amounts": {"baseline"}, "kinds": {"ok"}}
    ridge = run.results.query("model == @RIDGE")["rmse"].mean()
    assert f"({ridge / 10.5:.3f})" in run.report


def test_names_stay_text(benchmark, tables, frames):
    frame = frames["kinds"]
    frame["target"] = frame["target"].cat.rename_categories(["=1+1", "@a", "-1"])
    frame.to_parquet(tables / "=$x^$[a].parquet")
    args = ["--models", "benchmark_probes:Counted(fail_above=1e9),hgb(max_iter=2)", "--save-predictions"]
    run = benchmark("--data-dir", tables, "--datasets", "=$x^$[a]", "--max-folds", 1, *args)
    assert run.results["dataset"].tolist() == ["'=$x^$[a]"]
    assert r"=\$x^\$\[a\]" in run.report
    (saved,) = (run.out / "predictions").iterdir()
    assert saved.name.startswith("x_a.hgb_max_iter_2.0.")
    assert set(pd.read_csv(saved)["truth"]) == {"'=1+1", "'@a", "-1"}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--models", "hbg"], "Choose from npt, npt-paper, hgb"),
        (["--models", "absent_package:Model"], "pip install absent_package"),
        (["--models", "sklearn.svm:Absent"], "has no class Absent"),
        (["--models", "hgb(max_itr=1)"], "max_itr"),
        (["--models", "hgb(max_iter=1"], "Write a variant like"),
        (["--param", "max_steps"], "NAME=VALUE"),
        (["--datasets", "kind"], "Choose from: amounts, kinds"),
        (["--max-rows", 89], "amounts: 90 rows"),
        (["--reference", "catboost"], "Choose from: hgb"),
        (["--baselines", "absent.csv"], "absent.csv"),
        (["--data-dir", "absent"], "not a folder"),
    ],
)
def test_unusable_options_stop_before_anything_is_written(benchmark, tables, args, message):
    run = benchmark("--data-dir", tables, "--models", "hgb", *args)
    assert run.status == 2
    assert message in run.stderr
    assert not run.out.exists()


def test_without_the_extra_the_script_says_how_to_install_it(script, tables):
    run = script("--data-dir", tables, before="sys.modules['openml'] = None")
    assert run.status == 2
    assert 'pip install ".[benchmark]"' in run.stderr
    assert "Traceback" not in run.stderr


def test_split_last_scores_the_last_fifth_and_tells_our_model(benchmark, tables):
    common = "--data-dir", tables, "--models", "npt(max_steps=2)", "--save-predictions", "--max-folds", 1
    run = benchmark(*common, "--split", "last")
    for row in run.results.itertuples():
        assert pd.read_csv(run.out / row.predictions)["row"].tolist() == list(range(72, 90))
        assert '"validation_split": "last", "transductive": false' in row.params
    named = benchmark(*common, "--time-ordered", "kinds").results.set_index("dataset")["params"]
    assert named.str.contains("last").to_dict() == {"amounts": False, "kinds": True}
    assert benchmark(*common, "--time-ordered", "kind").status == 2


def test_one_run_times_each_model_on_one_thread_and_on_its_default(benchmark, tables, monkeypatch):
    seen, fit = [], RandomForestRegressor.fit

    def watched_fit(self, X, y):
        seen.append((self.n_jobs, torch.get_num_threads()))
        return fit(self, X, y)

    monkeypatch.setattr(RandomForestRegressor, "fit", watched_fit)
    args = "--data-dir", tables, "--datasets", "amounts", "--models", "random-forest", "--max-folds", 1
    with limited_threads(3):
        benchmark(*args, "--threads", "1")
        run = benchmark(*args, "--threads", "1,default")  # It finds the first fit stored.
    assert seen == [(1, 1), (None, 3)] and run.results["threads"].tolist() == ["1", "default"]
    assert "| random-forest, default threads | 1 " in run.report


def test_the_reference_is_a_peer_however_many_ways_ours_is_timed(benchmark, tables):
    args = "--datasets", "amounts", "--max-folds", 1, "--threads", "1,2"
    run = benchmark("--data-dir", tables, "--models", "npt(max_steps=2),linear", *args)
    assert "divided by that of linear;" in run.report
