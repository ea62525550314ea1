"""What should not matter beyond a seed's noise. For a table given several times, see the tests of repeats."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import rmse, shops, tiny

from npt_sklearn import DataWarning, NPTRegressor

few = settings(max_examples=3, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
seeds = st.integers(0, 10**6)
X, y = shops(1200, 60)
X, y = X.assign(day=pd.date_range("2020", periods=1200)), y + np.arange(1200) / 100
TRAIN, TEST = np.arange(900), np.arange(900, 1200)
ERROR = 0.75  # fits reach about 0.5. Without any one of the columns, or the trend, the best is over 1


def error(table, target=y, rows=TRAIN, **params):
    model = tiny(NPTRegressor, max_steps=50, validation_split="last", time_feature="day", **params)
    return rmse(model.fit(table.iloc[rows], target[rows]).predict(table.iloc[TEST]), target[TEST])


@few
@given(st.permutations(list(X)), seeds)
@pytest.mark.slow
def test_the_order_of_the_columns_and_of_the_rows(columns, seed):
    assert error(X[columns], rows=np.random.default_rng(seed).permutation(TRAIN)) < ERROR


@few
@given(st.sampled_from(["a", "b", "day"]), st.sampled_from(["unknown", "#REF!"]), seeds)
@pytest.mark.slow
def test_one_junk_cell_in_a_hundred(name, junk, seed):
    cells = X[name].astype(str).to_numpy(object)
    cells[np.random.default_rng(seed).choice(TRAIN, 9, replace=False)] = junk
    with pytest.warns(DataWarning) as caught:
        assert error(X.assign(**{name: cells})) < ERROR
    assert any(repr(name) in str(each.message) and junk in str(each.message) for each in caught)


@pytest.mark.slow
def test_a_few_ranges_among_numbers():
    cells = X["a"].astype(str).mask(np.arange(len(X)) % 100 == 7, "1200 - 1300")
    assert error(X.assign(a=cells)) < 1  # If they decide the effect of the column, it is over 1.2.


@pytest.mark.parametrize(
    ("loss", "factor", "offset"),
    [
        ("squared_error", 1e100, 1e9),
        ("absolute_error", 1e-100, 1e6),
        ("poisson", 1e-100, 1e9),
        ("gamma", 1e100, 1e6),
        ("tweedie", 1e-30, 1e3),
    ],
)
@pytest.mark.slow_variants
def test_an_offset_and_a_factor_on_the_target(loss, factor, offset):
    assert error(X, (y + offset) * factor, loss=loss) / factor < ERROR
