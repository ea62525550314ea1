"""The scores behind the docs: a CSV file for each suite of tables, and one for each study."""

import json
from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import npt_sklearn

from . import InputError
from .store import write_text
from .summary import errors_of
from .text import csv_cell

FOLDER = Path(__file__).parents[1] / "scores"
RUN = ["table", "model", "seed", "threads"]
TIMES = ["fit_cpu_s", "predict_cpu_s", "fit_s", "predict_s"]
INTERVALS = ["pinball", "coverage", "coverage_late"]
COLUMNS = [*RUN, "fold", "error", *INTERVALS, *TIMES, "versions"]


def read(suite: str) -> pd.DataFrame:
    """A row for each fit."""
    path = FOLDER / f"{suite}.csv"
    return _parse(path.read_bytes() if path.exists() else b"table").copy()


@lru_cache
def _parse(content: bytes) -> pd.DataFrame:
    return pd.read_csv(BytesIO(content)).reindex(columns=COLUMNS).astype({"threads": str, "versions": str})


def record(suite: str, run: Path) -> None:
    """Take in the results of a run of the benchmark script."""
    results = pd.read_csv(run / "results.csv", dtype={"threads": str})
    if failed := list(results["dataset"][results["status"] == "failed"].unique()):
        raise InputError(f"The run has failures on {', '.join(failed)}. Run it again until it has none.")
    results = results[results["status"] == "ok"]
    new = results.assign(
        table=results["dataset"],
        model=results["model"].str.replace(r", \w+ threads$", "", regex=True),
        seed=[json.loads(params).get("random_state", 0) for params in results["params"]],
        error=errors_of(results),
    )
    new, kept = new.reindex(columns=COLUMNS).set_index(RUN), read(suite).set_index(RUN)
    kept = kept[~kept.index.isin(new.index)]
    if current := set(_field(new, "source").dropna()):
        kept = kept[_field(kept, "source").isna() | _field(kept, "source").isin(current)]
    fits = pd.concat([kept, new]).reset_index().sort_values([*RUN, "fold"]).infer_objects()
    _write(FOLDER / f"{suite}.csv", fits.round(dict.fromkeys(TIMES, 4)).dropna(axis=1, how="all"))


def _field(fits: pd.DataFrame, name: str) -> pd.Series:
    return fits["versions"].str.extract(f'"{name}": "([^"]+)"', expand=False)


def _write(path: Path, rows: pd.DataFrame) -> None:
    write_text(path, rows.map(csv_cell).to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def save_study(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    _write(path, pd.DataFrame(rows).assign(version=npt_sklearn.__version__))


def of_study(name: str) -> pd.DataFrame:
    path = FOLDER / "studies" / f"{name}.csv"
    return pd.read_csv(path) if path.exists() else pd.DataFrame()


def our_versions() -> list[str]:
    """The versions of the package that the scores come from."""
    of_suites = [_field(read(path.stem), "npt_sklearn").dropna() for path in FOLDER.glob("*.csv")]
    of_studies = [of_study(path.stem)["version"] for path in FOLDER.glob("studies/*.csv")]
    return sorted(set().union(*of_suites, *of_studies))


def whole_runs(suite: str, threads: str) -> pd.DataFrame:
    """A run that has fewer folds of a table than another is left out, since their means do not compare."""
    fits = read(suite)
    fits = fits[fits["threads"] == threads]
    folds = fits.groupby(RUN)["fold"].transform("size")
    return fits[folds == folds.groupby(fits["table"]).transform("max")]


def means(suite: str, column: str, threads: str = "1") -> pd.DataFrame:
    """Over the seeds and the folds: a row for each table, and a column for each model.

    Beside the files' columns there are `cpu_s` and `wall_s`, each for a fit and its prediction together.
    """
    fits = whole_runs(suite, threads)
    fits = fits.assign(
        cpu_s=fits["fit_cpu_s"] + fits["predict_cpu_s"], wall_s=fits["fit_s"] + fits["predict_s"]
    )
    if column.endswith("_s"):
        fits = fits[fits["seed"] == 0]  # That is the one seed for which every model is timed.
    return fits[column].astype(float).groupby([fits["table"], fits["model"]]).mean().unstack()


class Comparison(NamedTuple):
    """Our model beside the one of `peers` that has the least error on each table. None is all tables."""

    suite: str
    peers: Sequence[str]
    tables: frozenset[str] | None = None
    ours: str = "npt"

    def best_peers(self) -> pd.Series:
        """For each table on which all the models have an error."""
        errors = means(self.suite, "error").reindex(columns=[self.ours, *self.peers]).dropna()
        if self.tables is not None:
            errors = errors[errors.index.isin(self.tables)]
        return errors[list(self.peers)].idxmin(axis=1)

    def pairs(self, column: str, threads: str = "1") -> pd.DataFrame:
        best = self.best_peers()
        values = means(self.suite, column, threads).reindex(best.index, columns=[self.ours, *self.peers])
        theirs = [values.loc[table, peer] for table, peer in best.items()]
        return pd.DataFrame({"ours": values[self.ours], "theirs": theirs}, dtype=float)

    def ratios(self, column: str = "error", threads: str = "1") -> pd.Series:
        """Ours over the peer's, for each table."""
        pairs = self.pairs(column, threads)
        return pairs["ours"] / pairs["theirs"]

    def seeds(self, models: Sequence[str]) -> str:
        """How many stand behind these models' errors on a table."""
        fits = whole_runs(self.suite, "1")
        fits = fits[fits["model"].isin(models) & fits["table"].isin(self.best_peers().index)]
        counts = fits.groupby(["table", "model"])["seed"].nunique()
        return " to ".join(map(str, sorted({counts.min(), counts.max()})))
