"""Building the public tables, from files that a loopback server holds."""

import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from zipfile import ZipFile

import fetch_tables
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rdata
from harness.local import find_tables, load_table
from public_tables import panel_recipes, sources
from public_tables.recipes import RECIPES
from public_tables.sources import SOURCES
from support import ROOT

FILES = {
    "power_plant": "".join(f"{i}.5\t40\t1010\t90\t{400 + i}\n" for i in range(12)),
    "car": "@relation r\n@attribute doors {2,more}\n@attribute seats real\n@attribute class {a,b}\n@data\n"
    "2,4,a\n?,5,b\n",
    "concrete": "540.0 \t0 \t0 \t162 \t2.5 \t1040 \t676 \t28 \t79.99 \n",
}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Each table's stand-in file, pinned in place of the real one."""
    paths = {}
    for name, text in FILES.items():
        (address,) = SOURCES[name].files
        paths[name] = tmp_path / "server" / address
        paths[name].parent.mkdir(parents=True, exist_ok=True)
        paths[name].write_bytes(text.encode())
        files = {address: hashlib.sha256(text.encode()).hexdigest()}
        monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], files=files))
    return paths


@pytest.fixture
def fetch(tmp_path, served, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "server")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = [str(tmp_path / "data"), "--server", f"http://127.0.0.1:{server.server_port}/"]
        yield lambda names: fetch_tables.main([*options, "--datasets", ",".join(names)])
        server.shutdown()


def test_it_builds_the_folders_that_the_benchmarks_read_and_credits_the_authors(fetch, tmp_path, capsys):
    assert fetch(FILES) == 0
    assert "power_plant: 12 rows, from Tufekci and Kaya" in capsys.readouterr().out
    tables = find_tables(tmp_path / "data" / "classic")
    assert set(tables) == set(FILES) and list(find_tables(tmp_path / "data" / "papers")) == ["concrete"]
    plant = load_table(tables["power_plant"])
    assert list(plant.X) == ["AT", "V", "AP", "RH"] and plant.y.tolist() == list(range(400, 412))
    expected = {"doors": pd.Categorical(["2", None]), "seats": [4, 5], "target": pd.Categorical(["a", "b"])}
    pd.testing.assert_frame_equal(pd.read_parquet(tables["car"]), pd.DataFrame(expected))


def test_a_missing_or_changed_source_is_named_and_the_others_are_built(fetch, served, tmp_path, capsys):
    served["power_plant"].unlink()
    served["car"].write_text(FILES["car"] + "2,2,a\n")
    assert fetch(FILES) == 1
    errors = capsys.readouterr().err
    assert "power_plant was not built. Cannot download" in errors and "404" in errors
    assert "car.arff has changed" in errors and "Built 1 of 3, but not power_plant, car." in errors
    assert list(find_tables(tmp_path / "data" / "classic")) == ["concrete"]


def test_a_copy_in_the_place_that_the_error_names_is_used(fetch, served, capsys):
    served["car"].unlink()
    assert fetch(["car"]) == 1
    with open(capsys.readouterr().err.split("put a copy at ")[1].split(".\n")[0], "wb") as copy:
        copy.write(FILES["car"].encode())
    assert fetch(["car"]) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"package": "no_such_package"}, "needs the no_such_package"),
        ({"package": "json"}, "has another data/"),
    ],
)
def test_a_package_that_is_absent_or_differs_is_named(change, message, fetch, monkeypatch, capsys):
    monkeypatch.setitem(SOURCES, "nyc_flights", replace(SOURCES["nyc_flights"], **change))
    assert fetch(["nyc_flights"]) == 1
    assert message in capsys.readouterr().err


def test_the_flights_come_from_their_package_in_time_order(fetch, tmp_path):
    assert fetch(["nyc_flights"]) == 0
    flights = pd.read_parquet(tmp_path / "data" / "workplace" / "nyc_flights.parquet")
    assert flights.shape == (327_346, 10) and flights["departure"].is_monotonic_increasing


def test_an_unknown_name_lists_the_known(fetch, capsys):
    with pytest.raises(SystemExit):
        fetch(["cars"])
    assert "no table 'cars'. Choose from abalone" in capsys.readouterr().err


def test_each_source_has_a_recipe_and_each_scored_table_a_source():
    for name, source in SOURCES.items():
        assert all(name in fetch_tables.BY_FOLDER.get(folder, RECIPES) for folder in source.folders)
    assert set(SOURCES) == set(RECIPES).union(*fetch_tables.BY_FOLDER.values())
    for folder in "everyday", "classic", "workplace", "nested":
        scored = pd.read_csv(ROOT / "benchmarks" / "scores" / f"{folder}.csv")["table"]
        assert set(scored) == {name for name, source in SOURCES.items() if folder in source.folders}


day = pd.Timestamp

ENERGIES = b"qm7/2.xyz  -20.5  -21\nqm7/1.xyz  -10.5  -11\n"
MOLECULES = {"2.xyz": b"1\nremark\nO  7 8 9.5\n\n", "1.xyz": b"2\n\nC  0 0 -1.5\r\nH\t1 2 3\r\n"}


def write_archive(path, folder, files):
    with ZipFile(path, "w") as archive:
        archive.mkdir(f"top/{folder}")
        archive.writestr(f"top/other/{folder}1.xyz", "not in the folder")
        for name, content in files.items():
            archive.writestr(f"top/{folder}{name}", content)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Pin stand-ins for a table's files: bytes, or a dict of them for a folder. Gives the last one's path."""

    def serve(name, *contents):
        files = {}
        for address, content in zip(SOURCES[name].files, contents, strict=True):
            owner, repository, commit, inner = address.split("/", 3)
            is_folder = isinstance(content, dict)
            path = tmp_path / "server" / (f"{owner}/{repository}/zip/{commit}" if is_folder else address)
            path.parent.mkdir(parents=True, exist_ok=True)
            if is_folder:
                write_archive(path, inner, content)
                sums = (f"{hashlib.sha256(content[file]).hexdigest()}  {file}\n" for file in sorted(content))
                files[address] = hashlib.sha256("".join(sums).encode()).hexdigest()
            else:
                path.write_bytes(content)
                files[address] = hashlib.sha256(content).hexdigest()
        monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], files=files))
        return path

    return serve


@pytest.fixture
def nested(serve, fetch, tmp_path):
    """The table that is built from these stand-ins."""

    def build(name, *contents):
        serve(name, *contents)
        assert fetch([name]) == 0
        return pq.read_table(tmp_path / "data" / "nested" / f"{name}.parquet")

    return build


def children(table, column, *fields):
    return [[tuple(child[field] for field in fields) for child in cell] for cell in table[column].to_pylist()]


def test_a_molecule_has_its_own_atoms_and_energy(nested, capsys):
    table = nested("qm7", ENERGIES, MOLECULES)
    assert "qm7: 2 rows, from Blum and Reymond" in capsys.readouterr().out
    assert table.column_names == ["atoms", "test", "target"] and table["target"].to_pylist() == [-20.5, -10.5]
    assert children(table, "atoms", "element", *"xyz") == [
        [("O", 7, 8, 9.5)],
        [("C", 0, 0, -1.5), ("H", 1, 2, 3)],
    ]


def test_a_patient_has_the_measurements_of_the_first_day(nested):
    start = "Time,Parameter,Value\n00:00,RecordID,{}\n00:00,Age,{}\n00:00,Gender,{}\n00:00,Height,{}\n"
    start += "00:00,ICUType,{}\n00:00,Weight,80\n"
    later = "00:00,HR,70\n01:30,Weight,81\n02:00,,5\n23:59,HR,90\n24:00,HR,99\n"
    records = {"11.txt": start.format(11, 60, 0, -1, 2) + later, "12.txt": start.format(12, 45, 1, 180, 4)}
    outcomes = b"RecordID,Survival,In-hospital_death\n12,-1,0\n11,3,1\n"
    table = nested("icu", outcomes, {name: text.encode() for name, text in records.items()})
    assert table.drop_columns(["measurements", "test"]).to_pydict() == {
        "Age": [60, 45],
        "Gender": ["female", "male"],
        "Height": [None, 180],
        "ICUType": ["cardiac surgery", "surgical"],
        "Weight": [80, 80],
        "target": ["died", "survived"],
    }
    first_day = [(0, "HR", 70), (90, "Weight", 81), (1439, "HR", 90)]
    first_day = [(pd.Timedelta(minutes=minutes), *rest) for minutes, *rest in first_day]
    assert children(table, "measurements", "time", "variable", "value") == [first_day, []]
    assert pa.types.is_dictionary(table["target"].type)


def test_every_second_customer_has_the_orders_from_before_october(nested):
    orders = "1 20210105 2 20.5\n1 20211001 1 9\n2 20210101 1 1\n3 20210201 1 5\n3 20210930 3 30\n"
    table = nested("cdnow", (orders + "".join(f"{i} 20210301 1 1\n" for i in range(4, 17))).encode())
    assert table["date"].to_pylist() == [day("1997-10-01")] * 8 and sum(table["test"].to_pylist()) == 2
    assert table["target"].to_pylist() == ["returns"] + ["gone"] * 7
    assert children(table, "orders", "date", "discs", "dollars")[:2] == [
        [(day("1997-01-05"), 2, 20.5)],
        [(day("1997-02-01"), 1, 5), (day("1997-09-30"), 3, 30)],
    ]


def test_a_start_has_the_drivers_last_three_years_and_the_teams_last_one(nested):
    table = nested(
        "formula1",
        b"raceId,driverId,constructorId,grid,positionOrder,points,statusId\n"
        b"4,2,1,5,1,25,1\n4,1,1,6,2,18,1\n3,1,1,7,3,15,2\n2,1,1,8,4,12,1\n1,1,1,9,5,10,1\n",
        b"raceId,circuitId,date\n1,1,3/1/1999\n2,1,3/1/2015\n3,1,12/1/2016\n4,1,3/1/2017\n",
        b"statusId,status\n1,Finished\n2,Engine\n",
        b"driverId,driverRef,dob\n1,ann,3/1/1977\n2,zo\xe9,1997-03-01\n",
        b"constructorId,constructorRef\n1,red\n",
        b"circuitId,circuitRef\n1,park\n",
    )
    assert table.drop_columns(["driver_results", "team_results"]).to_pydict() == {
        "date": [day("2015-03-01"), day("2016-12-01"), day("2017-03-01"), day("2017-03-01")],
        "driver": ["ann", "ann", "ann", "zoé"],
        "team": ["red"] * 4,
        "circuit": ["park"] * 4,
        "age": [38, 39.75, 40, 20],
        "test": [False, False, True, True],
        "target": [4, 3, 2, 1],
    }
    older, newer = (8, 4, 12, "Finished"), (7, 3, 15, "Engine")
    fields = "grid", "place", "points", "status"
    assert children(table, "driver_results", *fields) == [[], [older], [older, newer], []]
    assert children(table, "team_results", *fields) == [[], [], [newer], [newer]]


def test_a_salary_has_the_players_earlier_seasons(nested, tmp_path):
    def r_file(name, players, **columns):
        frame = pd.DataFrame({"playerID": np.array(list(players), object), **columns})
        rdata.write_rda(tmp_path / "table.rda", {name: frame.astype({"playerID": object})})
        return (tmp_path / "table.rda").read_bytes()

    paid = {"yearID": [2004, 2005, 2005, 2006, 2006, 2007], "salary": [1, 100, 2, 200, 300, 0]}
    batted = dict.fromkeys(["G", "AB", "R", "H", "HR", "RBI", "SB", "BB", "SO"], (1, 2, 3))
    pitched = dict.fromkeys(["W", "G", "GS", "SV", "IPouts", "ER", "BB", "SO"], (4,))
    table = nested(
        "baseball",
        r_file("Salaries", "aaaabb", teamID=pd.Categorical(list("XXYYZZ")), **paid),
        r_file("People", "ba", birthYear=[1980, 1970]),
        r_file("Batting", "aaa", yearID=[2005, 1974, 2004], **batted),
        r_file("Pitching", "b", yearID=[2005], **pitched),
    )
    assert table.select(["date", "team", "age", "test"]).to_pydict() == {
        "date": [day("2005-04-01"), day("2006-04-01"), day("2006-04-01")],
        "team": ["X", "Y", "Z"],
        "age": [35, 36, 26],
        "test": [False, False, True],  # a player is wholly on one side
    }
    np.testing.assert_allclose(np.exp(table["target"]), [100, 200, 300])
    older, newer = (day("2004-11-01"), 3), (day("2005-11-01"), 1)
    assert children(table, "batting", "date", "HR") == [[older], [older, newer], []]
    assert children(table, "pitching", "W") == [[], [], [(4,)]]


@pytest.mark.parametrize(
    "files",
    [
        MOLECULES | {"2.xyz": b"1\n\nN 7 8 9\n"},
        MOLECULES | {"3.xyz": b""},
        {"1.xyz": MOLECULES["1.xyz"], "3.xyz": MOLECULES["2.xyz"]},
        None,
    ],
    ids=["edited", "added", "renamed", "no archive"],
)
def test_a_changed_folder_is_refused_and_is_downloaded_again(files, serve, fetch, tmp_path, capsys):
    archive = serve("qm7", ENERGIES, MOLECULES)
    if files:
        write_archive(archive, "qm7/", files)
    else:
        archive.write_text("<html>")
    assert fetch(["qm7"]) == 1 and not (tmp_path / "data" / "nested").exists()
    assert "has changed: it no longer holds a folder qm7/" in capsys.readouterr().err
    write_archive(archive, "qm7/", MOLECULES)
    assert fetch(["qm7"]) == 0


def test_a_copy_of_an_archive_in_the_place_that_the_error_names_is_used(serve, fetch, capsys):
    serve("qm7", ENERGIES, MOLECULES).unlink()
    assert fetch(["qm7"]) == 1
    write_archive(capsys.readouterr().err.split("put a copy at ")[1].split(".\n")[0], "qm7/", MOLECULES)
    assert fetch(["qm7"]) == 0


def test_without_a_mirror_an_archive_comes_from_its_own_host(serve, tmp_path, monkeypatch):
    serve("qm7", ENERGIES, MOLECULES)
    hosts = []

    def retrieve(url, *_):
        host, path = url.removeprefix("https://").split("/", 1)
        hosts.append(host)
        return tmp_path / "server" / path

    monkeypatch.setattr(sources.pooch, "retrieve", retrieve)
    assert fetch_tables.main([str(tmp_path / "data"), "--datasets", "qm7"]) == 0
    assert hosts == ["raw.githubusercontent.com", "codeload.github.com"]


def test_a_panel_keeps_its_whole_series_and_marks_its_last_periods(serve, fetch, tmp_path):
    years = {"Late": range(2000, 2020), "Whole": range(1960, 2018), "Ended": range(1978, 2017)}
    years |= {"Short": range(2010, 2018), "Holed": [1990, *range(1992, 2018)], "Flat": range(1978, 2018)}
    lines = [f"{name},{year},{year * (name != 'Flat')}" for name in years for year in reversed(years[name])]
    serve("global_economy", "\n".join(["Country,Year,GDP", *lines, "Ended,2017,"]).encode())
    assert fetch(["global_economy"]) == 0
    panel = load_table(tmp_path / "data" / "panels" / "global_economy.parquet")
    assert panel.task == "panel" and panel.y.tolist() == [*range(2000, 2018), *range(1978, 2018)]
    assert panel.X["date"].dt.year.tolist() == panel.y.tolist() and set(panel.y[panel.folds[0].test]) == {
        *range(2013, 2018)
    }


@pytest.mark.parametrize(
    ("columns", "first_day"),
    [
        ({"Week": "1990 W09"}, "1990-02-26"),
        ({"Quarter": "1985 Q3"}, "1985-07-01"),
        ({"Month": "1995 Feb"}, "1995-02-01"),
        ({"Date": "2018-01-02"}, "2018-01-02"),
        ({"year": 63}, "1963-01-01"),
        ({"year": 2000, "month": 2}, "2000-02-01"),
    ],
)
def test_a_period_is_dated_by_its_first_day(columns, first_day):
    assert list(panel_recipes._dates(pd.DataFrame([columns]))) == [day(first_day)]


def test_one_source_gives_a_table_of_classes_and_one_of_censored_times(serve, fetch, tmp_path):
    serve(
        "flchain", b"rownames,age,sex,futime,death,chapter\n1,97,F,85,1,Heart\n2,70,M,0,1,Lung\n3,60,M,9,0,\n"
    )
    assert fetch(["flchain"]) == 0
    classes, times = (
        pd.read_parquet(tmp_path / "data" / f / "flchain.parquet") for f in ("everyday", "survival")
    )
    assert list(classes) == ["age", "sex", "target"] and len(classes) == 3
    assert times.to_dict("list") == {
        "age": [97, 60],
        "sex": ["F", "M"],
        "event": [True, False],
        "time": [85, 9],
    }


def test_a_table_of_entities_names_them_and_drops_what_gives_its_target_away(serve, fetch, tmp_path):
    serve("pbcseq", b"rownames,id,futime,status,age\n1,7,400,2,58.5\n2,7,400,2,58.5\n3,8,90,1,61\n")
    assert fetch(["pbcseq"]) == 0
    assert pd.read_parquet(tmp_path / "data" / "entities" / "pbcseq.parquet").to_dict("list") == {
        "age": [58.5, 58.5, 61],
        "entity": ["e7", "e7", "e8"],
        "target": ["True", "True", "False"],
    }
