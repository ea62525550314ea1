"""Tables of censored times: their scores, and the peers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from harness import InputError
from harness.datasets import Fold
from harness.fitting import evaluate
from harness.local import load_table
from harness.models import get_model
from harness.survival import Censored, concordance

import npt_sklearn


@pytest.fixture
def patients():
    """The hazard rises with the dose. Times are whole, so many are tied."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.normal(size=300), "ward": rng.choice(["a", "b", None], 300)})
    ends, leaves = np.ceil(rng.exponential(10 * np.exp(-1.5 * table["dose"]))), rng.integers(1, 40, 300)
    return table.assign(event=(ends <= leaves).astype(int), time=np.minimum(ends, leaves))


@pytest.fixture
def load(tmp_path):
    def save_and_load(table, **columns):
        table.to_csv(tmp_path / "patients.csv", index=False)
        return load_table(tmp_path / "patients.csv", **columns)

    return save_and_load


def test_the_brier_score_of_four_rows_that_was_worked_out_by_hand(monkeypatch):
    """A third of the rows at risk are censored at 2, so from then on a row weighs 3/2."""
    monkeypatch.setattr(Censored, "times", np.array([1.0, 3.0]))
    y, events, rows = pd.Series([1.0, 2, 3, 4]), np.array([True, False, True, True]), np.arange(4)
    table = Censored("four", pd.DataFrame({"x": rows}), y, [Fold(rows, rows)], events=events)
    scores, _ = table.score(0, (-rows, np.tile([0.8, 0.4], (4, 1))))
    at_1, at_3 = (0.8**2 + 3 * 0.2**2) / 4, (0.4**2 + 1.5 * 0.4**2 + 1.5 * 0.6**2) / 4
    assert scores == pytest.approx({"brier": (at_1 + at_3) / 2, "concordance": 1})


def test_concordance_leaves_out_tied_events_and_halves_tied_risks():
    events, ends = np.array([True, True, False, False]), np.array([1, 1, 1, 2])
    assert concordance(events, ends, np.array([3, 1, 1, 2])) == 2.5 / 4


def test_the_scores_are_those_of_scikit_survival(load, patients):
    metrics = pytest.importorskip("sksurv.metrics")
    table, rng = load(patients), np.random.default_rng(0)
    y, test = table.labels(np.arange(300)), table.folds[0].test
    risk, curves = rng.integers(9, size=len(test)), rng.random((len(test), len(table.times)))
    expected = {
        "brier": metrics.integrated_brier_score(y, y[test], curves, table.times),
        "concordance": metrics.concordance_index_censored(y["event"][test], y["time"][test], risk)[0],
    }
    assert table.score(0, (risk, curves))[0] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["cox", "survival-forest"])
def test_a_peer_learns_the_hazard(load, patients, name):
    pytest.importorskip("sksurv")
    table, model = load(patients), get_model(name)
    seeing = evaluate(model, table, 0).measures
    blind = evaluate(model, replace(table, X=table.X[["ward"]]), 0).measures
    assert seeing["concordance"] > 0.7 and seeing["brier"] < 0.8 * blind["brier"]


def test_folds_share_the_events_and_another_event_is_another_table(load, patients):
    table = load(patients)
    assert (
        list(table.X) == ["dose", "ward"] and np.ptp([table.events[f.test].sum() for f in table.folds]) <= 1
    )
    assert replace(table, events=~table.events).fingerprint(0) != table.fingerprint(0)


def test_a_named_target_or_an_event_that_is_no_flag_makes_a_plain_table(load, patients):
    assert load(patients, target="time").task == load(patients.assign(event=patients["ward"])).task == "table"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"event": False}, "true in some rows"),
        ({"event": lambda t: t["event"].mask(t.index == 3)}, "no gaps"),
        ({"time": lambda t: t["time"] - 2}, "0 or more"),
        ({"time": lambda t: np.where(t.index < 9, 1, 365)}, "end at one time"),
    ],
)
def test_unusable_times_are_refused(load, patients, change, cause):
    with pytest.raises(InputError, match=cause):
        load(patients.assign(**change))


def test_the_script_gives_each_model_the_tables_of_its_own_task(benchmark, tables, patients):
    pytest.importorskip("sksurv")
    patients.to_parquet(tables / "patients.parquet")
    run = benchmark("--data-dir", tables, "--models", "cox,hgb", "--max-folds", 1, "--save-predictions")
    assert run.status == 0 and "## Concordance" in run.report
    results = run.results.set_index("dataset")
    assert results["model"].to_dict() == {"amounts": "hgb", "kinds": "hgb", "patients": "cox"}
    curves = pd.read_csv(run.out / results["predictions"]["patients"]).filter(regex="^s_")
    assert len(curves) == 60 and (np.diff(curves) <= 0).all()


@pytest.mark.skipif(not hasattr(npt_sklearn, "NPTSurvival"), reason="The package has no such estimator.")
def test_our_model_learns_the_hazard(benchmark, tables, patients):
    patients.to_parquet(tables / "patients.parquet")
    args = "--datasets", "patients", "--models", "npt(max_steps=60,n_estimators=2)", "--max-folds", 1
    run = benchmark("--data-dir", tables, *args)
    assert run.status == 0 and run.results["concordance"][0] > 0.7
