"""Tables with child rows, and tables that mark their own test rows."""

import numpy as np
import pandas as pd
import pytest
from harness.local import load_table


@pytest.fixture
def customers(tmp_path):
    """The target is the sum of a customer's orders. The marked rows are scattered."""
    rng, now = np.random.default_rng(0), pd.Timestamp("2024-06-01")
    amounts = [rng.uniform(1, 9, 1 + i % 5) for i in range(200)]
    orders = [[{"placed": now - pd.Timedelta(days=x), "amount": x} for x in own] for own in amounts]
    table = {"date": now, "orders": orders, "test": np.arange(200) % 4 == 0, "target": map(sum, amounts)}
    (tmp_path / "nested").mkdir()
    pd.DataFrame(table).to_parquet(tmp_path / "nested" / "customers.parquet")
    return tmp_path / "nested" / "customers.parquet"


@pytest.mark.slow
def test_a_peer_gets_a_group_by_and_ours_the_children_on_the_marked_rows(benchmark, customers):
    run = benchmark(
        "--data-dir", customers.parent, "--models", "npt(max_steps=2),linear", "--save-predictions"
    )
    assert run.status == 0 and run.results["r2"][1] > 0.99
    for path in run.results["predictions"]:
        assert pd.read_csv(run.out / path)["row"].tolist() == list(range(0, 200, 4))


def test_the_marks_are_no_feature_and_a_changed_child_is_another_table(customers):
    before, table = load_table(customers), pd.read_parquet(customers)
    assert list(before.X) == ["date", "orders"]
    table["orders"][7][0]["amount"] += 1e-6
    table.to_parquet(customers)
    assert load_table(customers).fingerprint(0) != before.fingerprint(0)


@pytest.mark.parametrize("marks", [[0, 1], ["passed", "failed"]])
def test_a_column_called_test_that_is_not_boolean_is_a_feature(tmp_path, marks):
    pd.DataFrame({"test": marks * 10, "target": np.arange(20) / 2}).to_csv(tmp_path / "a.csv", index=False)
    table = load_table(tmp_path / "a.csv")
    assert list(table.X) == ["test"] and len(table.folds) == 5
