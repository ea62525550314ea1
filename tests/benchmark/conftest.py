import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

HERE = Path(__file__).parent
SCRIPT = HERE.parents[1] / "benchmarks" / "openml_benchmark.py"


@pytest.fixture(autouse=True)
def private_environment(monkeypatch, tmp_path):
    """Keep openml out of the user's home, and let subprocesses find the probes."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("OPENML_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(HERE), os.getenv("PYTHONPATH")])))


@pytest.fixture
def shared_data():
    folder = HERE.parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the reference data beside the repository")
    return folder


@pytest.fixture
def frames():
    """A table of each kind, with gaps and a nominal column. The class names are not in sorted order."""
    rng = np.random.default_rng(0)
    size, colour = rng.normal(size=90).round(4), rng.choice(["red", "green", "blue"], 90)
    features = pd.DataFrame({"size": size, "noise": rng.normal(size=90).round(4), "colour": colour})
    features = features.astype({"colour": "category"})
    features.loc[::9, "noise"] = np.nan
    features.loc[::31, "colour"] = np.nan
    label = np.select([size > 0.5, size < -0.5], ["z", "a"], "m")
    return {
        "kinds": features.assign(target=pd.Categorical(label, ["z", "a", "m"])),
        "amounts": features.assign(target=3 * size + (colour == "red")),
    }


@pytest.fixture
def tables(frames, tmp_path):
    folder = tmp_path / "tables"
    folder.mkdir()
    for name, frame in frames.items():
        frame.to_parquet(folder / f"{name}.parquet")
    return folder


@dataclass
class Run:
    status: int
    stderr: str
    out: Path

    @property
    def results(self):
        return pd.read_csv(self.out / "results.csv")

    @property
    def report(self):
        return (self.out / "report.md").read_text(encoding="utf-8")


@pytest.fixture
def benchmark(tmp_path, capsys, monkeypatch):
    """Run the command line in this process. The plot is slow, and is only drawn on request."""
    from harness import cli
    from matplotlib.figure import Figure

    def run(*args, out="out", plot=False):
        with monkeypatch.context() as patch:
            if not plot:
                patch.setattr(Figure, "savefig", lambda *args, **kwargs: None)
            status = cli.main([*map(str, args), "--out", str(tmp_path / out)])
        return Run(status, capsys.readouterr().err, tmp_path / out)

    return run


@pytest.fixture
def script(tmp_path):
    """Run the script as a user does, after an optional line of Python."""

    def run(*args, before="pass"):
        start = f"import runpy, sys; {before}; sys.path[0] = {str(SCRIPT.parent)!r}; "
        start += f"runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
        command = [sys.executable, *([SCRIPT] if before == "pass" else ["-c", start])]
        command += [*map(str, args), "--out", tmp_path / "out"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        return Run(done.returncode, done.stderr, tmp_path / "out")

    return run
