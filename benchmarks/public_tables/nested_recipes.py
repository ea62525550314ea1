"""From each source's files to a table with a row for each parent, and its children in lists.

`test` marks the rows to score. A parent's `date` is the moment of prediction, and every child is older.
"""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import rdata

from public_tables.archives import Folder
from public_tables.nesting import children_of, history_of, nested_table, random_quarter


def _stacked(folder: Folder, skip: int, sep: str, columns: list[str]) -> pd.DataFrame:
    """The rows of all the files, after `skip` lines of each. The index is the file's name."""
    lines = [(name, line) for name, content in folder.items() for line in content.splitlines()[skip:] if line]
    rows = pd.read_csv(io.BytesIO(b"\n".join(line for _, line in lines)), sep=sep, names=columns)
    return rows.set_axis([name for name, _ in lines])


def _lahman(path: Path, name: str) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):  # about R classes that Python lacks
        table = rdata.read_rda(path)[name]
    return table.rename(columns=str).astype({"playerID": str}).reset_index(drop=True)


def _seasons(path: Path, name: str, counts: str) -> pd.DataFrame:
    """Each is dated after its last game."""
    table = _lahman(path, name).query("yearID >= 1975")
    table = table.assign(date=pd.to_datetime(table["yearID"].astype(str) + "-11-01"))
    return table[["playerID", "date", *counts.split()]]


def _baseball(salaries: Path, people: Path, batting: Path, pitching: Path) -> pa.Table:
    """The logarithm of a player's salary, from his earlier seasons."""
    paid = _lahman(salaries, "Salaries").query("yearID >= 2005 and salary > 0")
    paid = paid.drop_duplicates(["playerID", "yearID"])
    born = _lahman(people, "People").set_index("playerID")["birthYear"]
    paid = paid.assign(
        date=pd.to_datetime(paid["yearID"].astype(str) + "-04-01"),
        team=paid["teamID"].astype(str),
        age=(paid["yearID"] - paid["playerID"].map(born)).astype(float),
    )
    lists = {
        "batting": history_of(paid, _seasons(batting, "Batting", "G AB R H HR RBI SB BB SO"), "playerID"),
        "pitching": history_of(paid, _seasons(pitching, "Pitching", "W G GS SV IPouts ER BB SO"), "playerID"),
    }
    target = np.log(paid["salary"].astype(float))
    return nested_table(paid[["date", "team", "age"]], lists, random_quarter(paid["playerID"]), target)


def _cdnow(path: Path) -> pa.Table:
    """Whether a customer buys again from October 1997 on, for every second customer."""
    orders = pd.read_csv(path, sep=r"\s+", names=["customer", "date", "discs", "dollars"], index_col=0)
    orders["date"] = pd.to_datetime((orders["date"] - 24_00_00).astype(str))  # this copy is 24 years late
    now = pd.Timestamp("1997-10-01")
    customers, earlier = orders.index.unique()[::2], orders["date"] < now
    target = np.where(customers.isin(orders.index[~earlier]), "returns", "gone")
    lists = {"orders": children_of(customers, orders[earlier])}
    return nested_table(pd.DataFrame({"date": now}, customers), lists, random_quarter(customers), target)


def _formula1(*paths: Path) -> pa.Table:
    """A driver's finishing place, from what is known before qualifying."""
    results, races, status, drivers, teams, circuits = (pd.read_csv(p, encoding="latin-1") for p in paths)
    results = (
        results.merge(races[["raceId", "circuitId", "date"]], on="raceId")
        .merge(status, on="statusId")
        .merge(drivers[["driverId", "driverRef", "dob"]], on="driverId")
        .merge(teams[["constructorId", "constructorRef"]], on="constructorId")
        .merge(circuits[["circuitId", "circuitRef"]], on="circuitId")
        .rename(columns={"driverRef": "driver", "constructorRef": "team", "circuitRef": "circuit"})
        .rename(columns={"positionOrder": "place"})
    )
    results["date"] = pd.to_datetime(results["date"], format="%m/%d/%Y")
    results = results.sort_values(["date", "driver"])  # the file's order gives the place away
    starts = results[results["date"] >= "2000"]
    days_old = (starts["date"] - pd.to_datetime(starts["dob"], format="mixed")).dt.days
    parents = starts[["date", "driver", "team", "circuit"]].assign(age=(days_old / 365.25).round(2))
    fields = ["date", "grid", "place", "points", "status"]
    lists = {
        "driver_results": history_of(starts, results[["driver", *fields]], "driver", days=3 * 365),
        "team_results": history_of(starts, results[["team", *fields]], "team", days=365),
    }
    return nested_table(parents, lists, starts["date"] >= "2017", starts["place"])


def _icu(outcomes: Path, records: Folder) -> pa.Table:
    """Death in hospital, from the first 24 hours in intensive care."""
    rows = _stacked(records, skip=1, sep=",", columns=["time", "variable", "value"])
    rows.index = rows.index.str.removesuffix(".txt").astype(int)
    rows["time"] = pd.to_timedelta(rows["time"] + ":00").dt.as_unit("s")
    traits = ["Age", "Gender", "Height", "ICUType", "Weight"]
    on_admission = rows["variable"].isin(["RecordID", *traits]) & (rows["time"] == pd.Timedelta(0))
    admissions = rows[on_admission].rename_axis("patient").groupby(["patient", "variable"])["value"]
    patients = admissions.first().unstack()[traits].replace(-1, np.nan)
    patients["Gender"] = patients["Gender"].map({0: "female", 1: "male"})
    units = {1: "coronary", 2: "cardiac surgery", 3: "medical", 4: "surgical"}
    patients["ICUType"] = patients["ICUType"].map(units)
    measured = rows[~on_admission & (rows["time"] < pd.Timedelta(hours=24)) & rows["variable"].notna()]
    lists = {"measurements": children_of(patients.index, measured)}
    died = pd.read_csv(outcomes, index_col="RecordID").loc[patients.index, "In-hospital_death"]
    return nested_table(patients, lists, random_quarter(patients.index), np.where(died, "died", "survived"))


def _qm7(energies: Path, geometries: Folder) -> pa.Table:
    """A molecule's PBE0 atomisation energy in kcal/mol, from its atoms and their positions."""
    molecules = pd.read_csv(energies, sep=r"\s+", names=["file", "pbe0", "dftb"], index_col="file")
    atoms = _stacked(geometries, skip=2, sep=r"\s+", columns=["element", "x", "y", "z"])
    lists = {"atoms": children_of(molecules.index.str.removeprefix("qm7/"), atoms)}
    return nested_table(molecules[[]], lists, random_quarter(molecules.index), molecules["pbe0"])


NESTED_RECIPES: dict[str, Callable[..., pa.Table]] = {
    "baseball": _baseball,
    "cdnow": _cdnow,
    "formula1": _formula1,
    "icu": _icu,
    "qm7": _qm7,
}
