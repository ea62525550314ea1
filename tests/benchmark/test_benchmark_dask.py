"""Real Dask clusters, with workers that are killed in mid-run."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
from harness import cluster
from harness.jobs import Job, attempt
from harness.local import load_table
from harness.models import get_model

# In a process of its own, which like a remote cluster cannot import the harness by itself.
CLUSTER = """
import sys
import dask
from distributed import LocalCluster
dask.config.set({"distributed.scheduler.allowed-failures": 0})
with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as c:
    print(c.scheduler_address, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def restored_environment(monkeypatch):
    """Dask leaves its thread settings in the environment."""
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(name, "1")


@pytest.fixture
def scheduler():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], **pipes) as process:
        yield process.stdout.readline().strip()


@pytest.fixture
def job(tables):
    return Job(load_table(tables / "amounts.parquet"), get_model("hgb"), 0, 1, {"numpy": "0.1"})


def dying(tmp_path):
    return f"benchmark_probes:Counted(journal={str(tmp_path / 'journal')!r},die_in=[2])"


@pytest.mark.slow
def test_jobs_survive_a_killed_worker(benchmark, tables, tmp_path):
    args = ["--data-dir", tables, "--models", dying(tmp_path)]
    run = benchmark(*args, "--jobs", 2)
    processes = [int(path.read_text()) for path in (tmp_path / "journal").iterdir()]
    assert run.status == 0
    # Five folds and the killed fit. The worker may also take with it a result that was not yet fetched.
    assert len(processes) in (5 + 1, 5 + 2)
    assert os.getpid() not in processes
    assert run.results["rmse"].tolist() == pytest.approx(
        benchmark(*args, out="here").results["rmse"].tolist()
    )


@pytest.mark.slow
def test_a_fit_that_dask_gives_up_on_fails_alone(benchmark, tables, tmp_path, scheduler):
    run = benchmark("--data-dir", tables, "--models", dying(tmp_path), "--scheduler", scheduler)
    assert run.status == 1
    assert run.results["status"].tolist() == ["ok", "failed", "ok", "ok", "ok"]
    assert "died" in run.results["message"][1]


def test_each_local_worker_sees_one_gpu():
    with cluster.local_client(2, gpus=["3", "5"]) as client:
        assert sorted(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == ["3", "5"]


def test_a_lost_cluster_fails_the_remaining_jobs(job):
    with cluster.local_client(0) as client:
        client.close()
        outcomes = [outcome for _, outcome in cluster.run_on(client, [job, replace(job, fold=1)])]
    assert ["cluster was lost" in outcome for outcome in outcomes] == [True, True]


def test_a_worker_with_other_versions_refuses_the_fit(job):
    assert "restart the workers" in attempt(job)
