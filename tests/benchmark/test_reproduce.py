"""Smoke runs of the papers' experiments on generated tables, and the parts that must be exactly right."""

import json
import math
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
import reproduce
import torch
from papers import Options, anomaly, counting, data, digits, lookup, mixture, tables

from npt_sklearn._networks.rows import Rows

KEYS = {
    "lookup": "rmse",
    "corruption": "protein_compact_rise",
    "large-batches": "rise",
    "tables": "protein",
    "step-time": "ratio",
    "max-regression": "mae",
    "mixture": "ll0",
    "counting": "accuracy",
    "anomaly": "auroc",
    "point-clouds": "sab_exponent",
}
PICTURES = {"lookup", "mixture", "counting", "anomaly", "point-clouds"}


def generated(source):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, source.n_features))).add_prefix("x")
    return X, (X["x0"] > X["x0"].median() if source.is_classification else X["x0"]).rename("target")


@pytest.fixture(autouse=True)
def no_server(monkeypatch):
    def refuse(**_):
        raise URLError("no route")

    monkeypatch.setattr(data, "fetch_openml", refuse)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name, source in data.SOURCES.items():
        pd.concat(generated(source), axis=1).to_parquet(folder / f"{name}.parquet")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", reproduce.EXPERIMENTS)
def test_a_quick_run_prints_one_json_object(name, folder, tmp_path, capsys):
    reproduce.main([name, "--quick", "--json", "--data-dir", str(folder), "--out", str(tmp_path)])
    figures = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert math.isfinite(figures[KEYS[name]]) and figures["quick"]
    assert json.loads((tmp_path / f"{name}.json").read_text()) == figures
    assert (tmp_path / f"{name}.png").exists() == (name in PICTURES)
    if name == "corruption":
        for row in figures["tables"]:
            assert row["control"] == pytest.approx(row["clean"]) and row["corrupted"] != row["clean"]


def test_without_json_it_prints_tables(capsys):
    reproduce.main(["max-regression", "--quick"])
    assert "| SAB + PMA " in capsys.readouterr().out


def test_without_a_folder_tables_come_from_openml(monkeypatch):
    by_id = {source.openml_id: source for source in data.SOURCES.values()}
    monkeypatch.setattr(data, "fetch_openml", lambda data_id, **_: generated(by_id[data_id]))
    folds = data.splits("boston", Options(None, quick=False))
    assert sorted(pd.concat([split.X_test for split in folds]).index) == list(range(60)) and len(folds) == 10


def test_a_table_that_cannot_be_had_is_named(tmp_path, capsys):
    pd.concat(generated(data.SOURCES["yacht"]), axis=1).to_csv(tmp_path / "protein.csv", index=False)
    for args, message in (
        (["lookup"], "OpenML did not deliver protein"),
        (["lookup", "--data-dir", str(tmp_path)], "protein should have 9 features, but this one has 6"),
        (["tables", "--data-dir", str(tmp_path)], "has no yacht.parquet"),
    ):
        with pytest.raises(SystemExit, match="2"):
            reproduce.main(args)
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("metric", "ours", "matches"), [("rmse", 1.1, True), ("rmse", 1.3, False), ("auroc", 0.7, False)]
)
def test_a_match_allows_one_standard_error_on_the_worse_side(monkeypatch, folder, metric, ours, matches):
    options = Options(folder, quick=True)
    monkeypatch.setitem(tables.PUBLISHED, "yacht", {metric: (1.0, 0.2)})
    monkeypatch.setattr(tables, "score", lambda *_, **__: {metric: ours, "seconds": 1})
    assert tables.compare("yacht", data.splits("yacht", options), options)[0]["matches"] is matches


def test_a_doubled_batch_scores_hidden_originals_against_their_copies():
    identity = torch.arange(5.0).repeat(2)
    labels = (identity + (torch.arange(10) >= 5))[:, None]
    table = Rows(identity.view(10, 1, 1), torch.zeros(10, 0, dtype=torch.long), labels)
    task = next(lookup.DoubledBatches().batches(table))
    scored, rows = task.label_weights[0] > 0, task.inputs.rows
    assert torch.equal(rows.labelled, ~scored) and torch.equal(task.inputs.bias[0].isinf(), scored)
    assert torch.equal(rows.numbers[scored], rows.numbers[~scored])
    assert torch.equal(task.truth.labels[scored] + 1, rows.labels[~scored])


def test_exact_copies_reach_the_batches_beside_their_originals(monkeypatch):
    rng, tables, batches = np.random.default_rng(0), [], lookup.DoubledBatches.batches
    monkeypatch.setattr(
        lookup.DoubledBatches, "batches", lambda *args: tables.append(args[1]) or batches(*args)
    )
    lookup.train(lookup.Pairs.of(rng.normal(size=(40, 3)), rng.normal(size=40), 0, 0, rng), steps=1)
    (table,) = tables
    assert len(table) == 80 and torch.equal(table.labels[:40], table.labels[40:])
    assert torch.allclose(table.numbers[:40, :, 0], table.numbers[40:, :, 0], atol=0.01)


def test_the_oracle_has_the_published_likelihood_and_em_raises_it():
    torch.manual_seed(0)
    points, truth = mixture.draw(2_000, (200, 200))
    assert truth.log_likelihood(points) == pytest.approx(-1.4726, abs=0.025)
    assert truth.em_step(points).log_likelihood(points) > truth.log_likelihood(points)


def test_sets_of_digits_have_the_count_and_the_odd_one_that_they_claim():
    torch.manual_seed(0)
    classes = torch.arange(30) % 10
    named = digits.Digits(classes[:, None].float(), classes)  # each image is its own class
    sets, counts = counting.draw(named, 100, 8)
    assert [len(images.unique()) for images in sets] == counts.tolist()
    for images, odd in zip(*anomaly.draw(named, 100), strict=True):
        has = torch.stack([torch.isin(images[:, 0], torch.tensor(a)) for a in anomaly.ATTRIBUTES])
        assert ((has != has[:, odd, None]).sum(1) == 7).sum() >= 2
