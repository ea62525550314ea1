"""Properties that hold for generated tables of any types, gaps and magnitudes."""

import datetime as dt
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from npt_sklearn._encoding.features import FeatureEncoder
from npt_sklearn._encoding.frames import as_frame

# On Python 3.14, the `gc.freeze` of conftest.py makes Hypothesis fear for its own generator.
pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:Some (text )?columns", "ignore:It looks like `register_random`"
)
quick = settings(
    max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
CELLS = [
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(-(2**53), 2**53),
    st.integers(0, 2),
    st.booleans(),
    st.text("ab1 é", max_size=3),
    st.floats(-1e6, 1e6).map(str),
    st.dates(),
    st.datetimes(dt.datetime(1800, 1, 1), dt.datetime(2200, 1, 1)),
    st.datetimes().map(dt.datetime.isoformat),
    st.timedeltas(dt.timedelta(-9999), dt.timedelta(9999)),
    st.times(),
]


@st.composite
def tables(draw):
    n_rows = draw(st.integers(1, 25))
    kinds = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
    cells = [st.none() | kind if draw(st.booleans()) else kind for kind in kinds]
    return {f"c{j}": draw(st.lists(cell, min_size=n_rows, max_size=n_rows)) for j, cell in enumerate(cells)}


def assert_same(left, right):
    for a, b in zip(left[:3], right[:3], strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@quick
@given(tables())
def test_cells_are_bounded_and_gaps_are_marked(columns):
    frame = as_frame(columns)
    encoder = FeatureEncoder.fit(frame)
    numbers, levels, *_ = encoder.transform(frame)
    gaps = np.isnan(numbers)
    assert (gaps == gaps[..., :1]).all()
    assert (np.nan_to_num(np.abs(numbers)) <= [8, 3, 0.5]).all()
    assert ((levels >= 0) & (levels <= encoder.level_counts)).all()
    empty = encoder.transform(as_frame([[None] * len(columns)]))
    assert np.isnan(empty.numbers).all() and not empty.levels.any()


@quick
@given(tables(), st.randoms())
def test_spelling_row_order_and_saving_change_nothing(columns, random):
    frame = as_frame(columns)
    encoder = FeatureEncoder.fit(frame)
    cells = encoder.transform(frame)
    order = random.sample(range(len(frame)), len(frame))
    arrow = pa.table(columns)
    rows = list(zip(*columns.values(), strict=True))
    for X in (
        frame.iloc[order],
        rows,
        pl.DataFrame(columns),
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
    ):
        assert_same(FeatureEncoder.fit(as_frame(X)).transform(frame), cells)
    assert_same(FeatureEncoder.from_state(encoder.get_state()).transform(frame), cells)
    assert_same(encoder.transform(as_frame([rows[order[0]]])), [part[order[:1]] for part in cells[:3]])


@quick
@given(tables(), st.sampled_from([pd.DataFrame, pl.DataFrame, pa.table]), st.floats(-9, 9))
def test_filling_changes_only_gaps(columns, container, z):
    X = container(columns)
    frame = as_frame(X)
    encoder = FeatureEncoder.fit(frame)
    before = encoder.transform(frame)
    filled = encoder.fill(
        X, np.full(before.numbers.shape[:2], z), np.ones((len(X), sum(encoder.level_counts)))
    )
    after = encoder.transform(as_frame(filled))
    assert list(filled.schema if container is pa.table else filled.dtypes) == list(
        X.schema if container is pa.table else X.dtypes
    )
    assert np.isfinite(after.numbers).all()
    assert_same([after.levels[before.levels > 0]], [before.levels[before.levels > 0]])
    for name, values in columns.items():
        observed = [value is not None and bool(str(value).strip()) for value in values]
        assert as_frame(filled)[name][observed].tolist() == frame[name][observed].tolist()


def test_the_table_in_the_manual_is_read_as_it_says():
    page = (Path(__file__).parents[2] / "docs" / "input.md").read_text(encoding="utf-8")
    scope = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], scope)
    assert FeatureEncoder.fit(as_frame(scope["X"]), {"categorical_features": ["store"]}).kinds == {
        "store": "categorical",
        "charge": "numeric",
        "plan": "categorical",
        "joined": "date",
        "country": "ignored",
    }
