import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import answers, tiny

from npt_sklearn import NPTClassifier, NPTRegressor

pytestmark = pytest.mark.filterwarnings("ignore")

CELLS = [
    st.floats(allow_nan=False, allow_infinity=False),
    st.floats(-1e-30, 1e-30),
    st.integers(-(2**53), 2**53),
    st.integers(0, 3),
    st.booleans(),
    st.sampled_from(["a", "b", "ü", " ", "007", "1.5"]),
    st.text("abc 12", max_size=4),
    st.datetimes(pd.Timestamp("1900").to_pydatetime(), pd.Timestamp("2200").to_pydatetime()),
]


@st.composite
def problems(draw):
    n_rows, columns = draw(st.integers(1, 30)), {}
    for name in "abcd"[: draw(st.integers(1, 4))]:
        cell = draw(st.sampled_from(CELLS))
        columns[name] = draw(
            st.lists(cell | st.none() if draw(st.booleans()) else cell, min_size=n_rows, max_size=n_rows)
        )
    cls = draw(st.sampled_from([NPTClassifier, NPTRegressor]))
    label = st.sampled_from("xyz") if cls is NPTClassifier else st.floats(-1e100, 1e100)
    return cls, pd.DataFrame(columns), draw(st.lists(label, min_size=n_rows, max_size=n_rows))


@settings(max_examples=15, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(problem=problems())
@pytest.mark.slow_variants
def test_any_table_gives_finite_answers_whatever_its_spelling(architecture, problem):
    cls, X, y = problem
    found = answers(tiny(cls, architecture, max_steps=3).fit(X, y), X)
    assert found.shape == ((len(X), len(set(y))) if cls is NPTClassifier else (len(X),))
    assert np.isfinite(found).all()

    respelt = X.astype(object).where(X.notna(), None).set_axis(X.index[::-1])
    np.testing.assert_array_equal(
        answers(tiny(cls, architecture, max_steps=3).fit(respelt, y), respelt), found
    )
