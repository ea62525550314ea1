"""The real ``openml`` client against a loopback server."""

import numpy as np
import pandas as pd
import pytest
from openml_stand_in import API, HANG, UNAVAILABLE, StandIn, splits_of

LINEAR = "sklearn.linear_model:Ridge,sklearn.linear_model:LogisticRegression"


@pytest.fixture
def server(frames, monkeypatch):
    monkeypatch.setattr("harness.openml_tasks.ATTEMPTS", 1)
    server = StandIn()
    server.add_task(1, "kinds", frames["kinds"])
    server.add_task(2, "amounts", frames["amounts"], parquet=True)
    server.add_suite("tiny-v0.1", [1, 2])
    yield server
    server.stop()


@pytest.fixture
def on_server(benchmark, server, tmp_path):
    def run(*args, **options):
        where = ["--server", server.url + API, "--cache-dir", tmp_path / "cache"]
        return benchmark(*where, "--models", LINEAR, *args, **options)

    return run


def test_a_suite_is_scored_on_the_tasks_own_splits(on_server, server, frames):
    run = on_server("--suite", "tiny-v0.1", "--save-predictions")
    assert run.status == 0
    assert run.results.groupby("dataset")["fold"].apply(list).tolist() == [list(range(6))] * 2
    assert run.results["accuracy"].mean() > 0.8
    assert run.results["r2"].mean() > 0.9
    assert "/data/2" not in server.requests  # the parquet file served
    for row in run.results.itertuples():
        saved = pd.read_csv(run.out / row.predictions)
        assert saved["row"].tolist() == splits_of(90)[divmod(row.fold, 3)].tolist()
        assert saved["truth"].tolist() == pytest.approx(frames[row.dataset]["target"][saved["row"]].tolist())


def test_a_filled_cache_works_offline_even_with_pickles_cut_short(on_server, server, tmp_path):
    online = on_server("--suite", 7, "--max-folds", 1)
    server.stop()
    offline = on_server("--suite", 7, "--max-folds", 1, out="offline")
    for path in (tmp_path / "cache").rglob("*.pkl.py3"):
        path.write_bytes(path.read_bytes()[:50])
    repaired = on_server("--suite", 7, "--max-folds", 1, out="repaired")
    for run in (offline, repaired):
        assert run.status == 0
        pd.testing.assert_frame_equal(run.results[["log_loss", "rmse"]], online.results[["log_loss", "rmse"]])


@pytest.mark.parametrize(
    ("route", "reply", "name", "cause"),
    [
        (f"{API}/task/1", UNAVAILABLE, "task-1", "status 503"),
        (f"{API}/task/1", None, "task-1", "Unknown item"),
        ("/splits/1", HANG, "kinds", "silent for 2 s"),
    ],
)
def test_a_failing_task_is_reported_while_the_rest_go_on(on_server, server, route, reply, name, cause):
    working, server.replies[route] = server.replies[route], reply
    run = on_server("--tasks", "1,2", "--max-folds", 1, "--timeout", 2)
    assert run.status == 1
    assert set(run.results.query("status == 'failed'")["dataset"]) == {name}
    assert run.results.query("status == 'ok'")["dataset"].tolist() == ["amounts"]
    assert cause in run.report

    server.replies[route] = working
    assert on_server("--tasks", "1,2", "--max-folds", 1).status == 0


def test_a_suite_that_cannot_be_listed_is_a_recorded_failure(on_server, server):
    server.replies[f"{API}/study/7"] = UNAVAILABLE
    run = on_server("--suite", 7)
    assert run.status == 1
    assert "status 503" in run.report


def test_filters_spare_the_download(on_server, server, frames):
    server.add_task(3, "long", pd.concat([frames["amounts"]] * 2))
    server.add_task(4, "wide", frames["amounts"].assign(extra=1.0))
    run = on_server("--tasks", "1,3,4", "--max-rows", 90, "--max-features", 3, "--max-folds", 1)
    assert run.results["dataset"].tolist() == ["kinds"]
    assert "180 rows" in run.report
    assert "4 features" in run.report
    assert on_server("--tasks", "2,3", "--datasets", "amounts", "--max-folds", 1).status == 0
    assert not {"/data/3", "/data/4"} & set(server.requests)


def test_true_false_labels_small_integer_targets_and_shared_names(on_server, server, frames):
    frame = frames["amounts"]
    server.add_task(
        3, "twin", frame.assign(target=pd.Categorical(np.where(frame["size"] > 0, "true", "false")))
    )
    server.add_task(4, "twin", frame.assign(target=(frame["target"] * 10 + 120).round()))
    results = on_server("--tasks", "3,4", "--max-folds", 1).results.set_index("dataset")
    assert results.loc["twin-task-3", "roc_auc"] > 0.95
    assert results.loc["twin-task-4", "r2"] > 0.9


def test_baselines_of_a_local_namesake_are_not_taken_for_a_task(on_server, tmp_path, caplog):
    (tmp_path / "old.csv").write_text("table,model,fold,error\nkinds,catboost,0,0.5\n")
    run = on_server("--tasks", 1, "--max-folds", 1, "--baselines", tmp_path / "old.csv")
    assert "catboost" not in set(run.results["model"])
    assert "folds differ" in caplog.text


def test_the_recorded_task(on_server, server, shared_data):
    server.add_recorded(shared_data / "openml")
    run = on_server("--tasks", 1882, "--max-folds", 1, "--models", "hgb(max_iter=20),random-forest")
    assert run.status == 0
    assert run.results["dataset"].tolist() == ["anneal"] * 2
    assert (run.results["accuracy"] > 0.95).all()


def test_a_sparse_data_set_keeps_its_zeros_gaps_and_levels(server, frames, tmp_path):
    from harness.openml_tasks import Task, configure

    frame = frames["kinds"].assign(size=frames["kinds"]["size"].clip(0))
    server.add_task(3, "sparse", frame, sparse=True)
    configure(server.url + API, tmp_path / "cache")
    dataset = Task(3, 10).load()
    np.testing.assert_allclose(dataset.X[["size", "noise"]], frame[["size", "noise"]], rtol=1e-6)
    assert dataset.X["colour"].cat.codes.tolist() == frame["colour"].cat.codes.tolist()
    assert dataset.y.cat.codes.tolist() == frame["target"].cat.codes.tolist()
