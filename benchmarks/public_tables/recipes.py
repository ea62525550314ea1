"""From each source's files to a table whose last column is `target`: a category, or floats.

Words are categories, except that IDs and text in the workplace tables stay plain strings, as users have them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import arff
import pandas as pd
import rdata

FEW_LEVELS = 50


def _classic(
    table: pd.DataFrame, target: str, classes: bool, codes: Sequence[str] = (), drop: Sequence[str] = ()
) -> pd.DataFrame:
    """`codes` are columns of numbers that stand for categories."""
    words = [*table.select_dtypes(exclude="number"), *codes]
    table = table.astype(dict.fromkeys(codes, str)).astype(dict.fromkeys(words, "category"))
    return _target_last(table.drop(columns=list(drop)), target, classes)


def _workplace(table: pd.DataFrame, target: str, classes: bool, ids: Sequence[str] = ()) -> pd.DataFrame:
    words = table.select_dtypes(exclude=["number", "datetime"])
    few = [name for name, column in words.items() if column.nunique() <= FEW_LEVELS]
    dates = dict.fromkeys(table.select_dtypes("datetime"), "datetime64[us]")
    table = table.astype(dict.fromkeys(few, "category") | dict.fromkeys(ids, str) | dates)
    return _target_last(table, target, classes)


def _target_last(table: pd.DataFrame, target: str, classes: bool) -> pd.DataFrame:
    y = table[target].astype(str).astype("category") if classes else table[target].astype(float)
    return pd.concat([table.drop(columns=target), y.rename("target")], axis=1).reset_index(drop=True)


def _spaced(path: Path, columns: str, codes: Sequence[str] = ()) -> pd.DataFrame:
    table = pd.read_csv(path, sep=r"\s+", names=[*columns.split(), "y"])
    return _classic(table, "y", False, codes)


def _csv(path: Path, target: str, classes: bool, sep: str = ",", **columns: Sequence[str]) -> pd.DataFrame:
    return _classic(pd.read_csv(path, sep=sep), target, classes, **columns)


def _everyday(path: Path, target: str, classes: bool, drop: Sequence[str] = ()) -> pd.DataFrame:
    """A table from an R package. The columns to `drop` name a row, or give its target away."""
    return _csv(path, target, classes, drop=["rownames", *drop])


def _censored(time: str, event: str, drop: str, path: Path) -> pd.DataFrame:
    """It ends with `event`, a condition on the columns, and `time`. Rows that last no time are left out."""
    table = pd.read_csv(path).query(f"{time} > 0").reset_index(drop=True)
    X = table.drop(columns=["rownames", time, *drop.split()])
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X.assign(event=table.eval(event), time=table[time].astype(float))


def _entities(path: Path, entity: str, target: str, drop: str) -> pd.DataFrame:
    """`target` is an expression of the columns. The entity's number becomes a name, as IDs usually are."""
    table = pd.read_csv(path)
    y = table.eval(target)
    X = _classic(table.assign(y=y), "y", y.dtype == bool, drop=["rownames", entity, *drop.split()])
    X.insert(X.shape[1] - 1, "entity", "e" + table[entity].astype(str))
    return X


def _fine_foods(train: Path, test: Path) -> pd.DataFrame:
    table = pd.concat([pd.read_csv(train).assign(test=False), pd.read_csv(test).assign(test=True)])
    return _target_last(table.drop(columns="rownames"), "score", True)


def _arff(path: Path, classes: bool = True, drop: Sequence[str] = ()) -> pd.DataFrame:
    content = arff.loads(path.read_text(encoding="utf-8"))
    table = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    for name, kind in content["attributes"]:
        if isinstance(kind, str):  # otherwise it lists the levels
            numbers = table[name].astype(float)
            table[name] = numbers.astype(int) if (numbers % 1 == 0).all() else numbers
    return _classic(table, table.columns[-1], classes, drop=drop)


def _house_prices(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, keep_default_na=False, na_values="NA")  # "None" is a kind of veneer
    return _classic(table, "SalePrice", False, codes=["MSSubClass"], drop=["Id"])


def _phoneme(path: Path) -> pd.DataFrame:
    return _classic(pd.read_csv(path, names=["V1", "V2", "V3", "V4", "V5", "y"]), "y", True)


def _adult(*paths: Path) -> pd.DataFrame:
    columns = (
        "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
        "capital_gain capital_loss hours_per_week native_country income"
    )
    read = partial(pd.read_csv, names=columns.split(), skipinitialspace=True, na_values="?")
    table = pd.concat(map(read, paths))
    return _classic(table.assign(income=table["income"].str.rstrip(".")), "income", True)


def _amazon_access(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path)
    return _workplace(table, "ACTION", True, list(table.columns[1:]))


def _movielens(path: Path) -> pd.DataFrame:
    with ZipFile(path) as archive:
        ratings, movies = (pd.read_csv(archive.open(f"movielens/{n}.csv")) for n in ("ratings", "movies"))
    table = ratings.merge(movies[["movieId", "genres"]], how="left").sort_values("timestamp", kind="stable")
    table["timestamp"] = pd.to_datetime(table["timestamp"], unit="s")
    return _workplace(table, "rating", False, ["userId", "movieId"])


def _employee_salaries(path: Path) -> pd.DataFrame:
    with ZipFile(path) as archive:
        table = pd.read_csv(archive.open("employee_salaries/employee_salaries.csv"))
    table["date_first_hired"] = pd.to_datetime(table["date_first_hired"], format="%m/%d/%Y")
    return _workplace(table, "current_annual_salary", False, ["department_name"])


def _wine_prices(path: Path) -> pd.DataFrame:
    return _workplace(pd.read_parquet(path), "Prices", False, ["Year"])


def _bank_marketing(path: Path) -> pd.DataFrame:
    with ZipFile(path) as archive:
        table = pd.read_csv(archive.open("bank-additional/bank-additional-full.csv"), sep=";")
    return _workplace(table.drop(columns="duration"), "y", True)  # it is known only after the call


def _king_county(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, parse_dates=["date"]).drop(columns="id").sort_values("date", kind="stable")
    return _workplace(table, "price", False, ["zipcode"])


def _be_mtpl_claims(path: Path) -> pd.DataFrame:
    table = rdata.read_rda(path)["beMTPL97"].rename(columns=str)
    table = table.drop(columns=["id", "claim", "amount", "average"])  # the last three give the target away
    words = dict.fromkeys(table.select_dtypes("category"), str)
    table = table.astype(words | dict.fromkeys(table.select_dtypes("integer"), int))
    return _workplace(table, "nclaims", False, ["postcode"])


def _nyc_flights(path: Path) -> pd.DataFrame:
    """Only what is known before the flight."""
    table = pd.read_csv(path).dropna(subset="arr_delay")
    table["departure"] = pd.to_datetime(table[["year", "month", "day", "hour", "minute"]])
    columns = "departure sched_dep_time sched_arr_time carrier flight tailnum origin dest distance arr_delay"
    table = table[columns.split()].sort_values("departure", kind="stable")
    return _workplace(table, "arr_delay", False, ["flight"])


def _mercedes(path: Path) -> pd.DataFrame:
    return _workplace(pd.read_csv(path).drop(columns="ID"), "y", False)


RECIPES: dict[str, Callable[..., pd.DataFrame]] = {
    "abalone": partial(_arff, classes=False),
    "adult": _adult,
    "boston": partial(
        _spaced, columns="CRIM ZN INDUS CHAS NOX RM AGE DIS RAD TAX PTRATIO B LSTAT", codes=["CHAS", "RAD"]
    ),
    "breast_cancer": partial(_csv, target="diagnosis", classes=True, drop=["id"]),
    "california_housing": partial(_csv, target="median_house_value", classes=False),
    "car": _arff,
    "concrete": partial(
        _spaced, columns="cement slag fly_ash water superplasticizer coarse_aggregate fine_aggregate age"
    ),
    "cpu_act": partial(_arff, classes=False),
    "credit_g": _arff,
    "diamonds": partial(_csv, target="price", classes=False),
    "eucalyptus": _arff,
    "house_prices": _house_prices,
    "insurance": partial(_csv, target="charges", classes=False),
    "letter": _arff,
    "magic_telescope": partial(_csv, target="target", classes=True, sep="\t"),
    "phoneme": _phoneme,
    "poker_hand": partial(_csv, target="ORD", classes=True, codes=["S1", "S2", "S3", "S4", "S5"]),
    "power_plant": partial(_spaced, columns="AT V AP RH"),
    "protein": partial(_spaced, columns="F1 F2 F3 F4 F5 F6 F7 F8 F9"),
    "qsar_biodeg": partial(_csv, target="experimental_class", classes=True),
    "satimage": partial(_csv, target="target", classes=True, sep="\t"),
    "sick": _arff,
    "spambase": _arff,
    "splice": partial(_arff, drop=["Instance_name"]),
    "vehicle": _arff,
    "yacht": partial(
        _spaced,
        columns="buoyancy_position prismatic_coefficient length_displacement beam_draught length_beam "
        "froude_number",
    ),
    "attrition": partial(_everyday, target="Attrition", classes=True),
    "beps": partial(_everyday, target="vote", classes=True),
    "biomass": partial(_everyday, target="HHV", classes=False, drop=["sample", "dataset"]),
    "car_prices": partial(_everyday, target="Price", classes=False),
    "cells": partial(_everyday, target="class", classes=True, drop=["case"]),
    "college": partial(_everyday, target="Grad.Rate", classes=False),
    "deliveries": partial(_everyday, target="time_to_delivery", classes=False),
    "email": partial(_everyday, target="spam", classes=True, drop=["time"]),
    "fgl": partial(_everyday, target="type", classes=True),
    "flchain": partial(_everyday, target="death", classes=True, drop=["futime", "chapter"]),
    "hpc_data": partial(_everyday, target="class", classes=True),
    "lending_club": partial(_everyday, target="Class", classes=True),
    "meats": partial(_everyday, target="fat", classes=False, drop=["water", "protein"]),
    "nmes1988": partial(
        _everyday, target="visits", classes=False, drop=["nvisits", "ovisits", "novisits", "emergency"]
    ),
    "oj": partial(_everyday, target="Purchase", classes=True),
    "permeability_qsar": partial(_everyday, target="permeability", classes=False),
    "quakes": partial(_everyday, target="mag", classes=False),
    "sacramento": partial(_everyday, target="price", classes=False),
    "swisslabor": partial(_everyday, target="participation", classes=True),
    "wage": partial(_everyday, target="wage", classes=False, drop=["logwage", "region"]),
    "amazon_access": _amazon_access,
    "bank_marketing": _bank_marketing,
    "be_mtpl_claims": _be_mtpl_claims,
    "employee_salaries": _employee_salaries,
    "king_county": _king_county,
    "mercedes": _mercedes,
    "movielens": _movielens,
    "nyc_flights": _nyc_flights,
    "wine_prices": _wine_prices,
    "dietox": partial(_entities, entity="Pig", target="Weight", drop="Weight Feed"),
    "empluk": partial(_entities, entity="firm", target="log(emp)", drop="emp"),
    "males": partial(_entities, entity="nr", target="wage", drop="wage"),
    "pbcseq": partial(_entities, entity="id", target="status == 2", drop="status futime"),
    "fine_foods": _fine_foods,
}
SURVIVAL_RECIPES: dict[str, Callable[..., pd.DataFrame]] = {
    "ebmt3": partial(_censored, "rfstime", "rfsstat == 1", "rfsstat id prtime prstat"),
    "flchain": partial(_censored, "futime", "death == 1", "death chapter"),
    "gbsg": partial(_censored, "rfstime", "status == 1", "status pid"),
    "nwtco": partial(_censored, "edrel", "rel == 1", "rel seqno in.subcohort"),
    "pbc": partial(_censored, "time", "status == 2", "status id"),
    "std": partial(_censored, "time", "rinfct == 1", "rinfct obs"),
    "unempdur": partial(_censored, "spell", "censor1 == 1", "censor1 censor2 censor3 censor4"),
    "wa_churn": partial(_censored, "tenure", "churn == 'Yes'", "churn total_charges"),
}
