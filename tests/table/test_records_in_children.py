"""A record within a child is read as more fields of that child."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import tiny

from npt_sklearn import NPTRegressor

rng = np.random.default_rng(0)
NOW = pd.Timestamp("2024-06-01").as_unit("ns")
DAYS = NOW + pd.to_timedelta(rng.integers(20, size=60), unit="D")
CHILDREN = [
    [(rng.normal(), rng.choice(["a", "b"]).item(), day + pd.Timedelta(days=lag)) for lag in (-9, -2, 3)]
    for day in DAYS
]
y = np.array([children[0][0] + children[1][0] for children in CHILDREN])


def table(as_child):
    return pd.DataFrame({"day": DAYS, "orders": [[as_child(*each) for each in cell] for cell in CHILDREN]})


def answers(X):
    return tiny(NPTRegressor, time_feature="day", effort=0.02).fit(X, y).predict(X)


@pytest.mark.filterwarnings("error::npt_sklearn.DataWarning")
@pytest.mark.parametrize("library", ["pandas", "pyarrow", "polars"])
@pytest.mark.slow_variants
def test_it_gives_the_model_of_flat_children_and_its_dates_are_cut(library):
    X = table(lambda price, kind, at: {"item": {"price": price, "kind": kind, "sold": {"at": at}}})
    if library != "pandas":
        X = pytest.importorskip("pyarrow").Table.from_pandas(X)
        X = pytest.importorskip("polars").from_arrow(X) if library == "polars" else X
    flat = table(lambda price, kind, at: {"item.price": price, "item.kind": kind, "item.sold.at": at})
    assert_array_equal(answers(X), answers(flat.assign(orders=[cell[:2] for cell in flat["orders"]])))
