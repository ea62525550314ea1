"""Building the public tables, from files that a loopback server holds."""

import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fetch_tables
import pandas as pd
import pytest
from harness.local import find_tables, load_table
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
    assert set(SOURCES) == set(RECIPES)
    for folder in "everyday", "classic", "workplace":
        scored = pd.read_csv(ROOT / "benchmarks" / "scores" / f"{folder}.csv")["table"]
        assert set(scored) == {name for name, source in SOURCES.items() if folder in source.folders}
