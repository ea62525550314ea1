"""Containers: what is accepted, what is refused, and that every spelling encodes alike."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from npt_sklearn._encoding.features import FeatureEncoder
from npt_sklearn._encoding.frames import as_frame

COLUMNS = {
    "x": [0.5, None, 2.25, -1.0, 8.0, 3.0],
    "n": [3, 1, None, 7, 1, 2],
    "word": ["b", "a", None, "b", "c", "a"],
    "flag": [True, None, False, True, False, True],
    "when": [None, *(dt.datetime(2019 + i, 2 * i, 3 * i, 4 * i, i, 7, 250_000) for i in range(1, 6))],
    "day": [*(dt.date(2020, i, 2 * i) for i in range(1, 6)), None],
    "utc": [None, *(dt.datetime(2020, 2 * i, i, 3 * i, tzinfo=dt.UTC) for i in range(1, 6))],
    "span": [None, *(dt.timedelta(hours=i, milliseconds=i) for i in range(5))],
    "clock": [None, *(dt.time(3 * i, i) for i in range(5))],
    "price": [None, *(Decimal(i) / 4 for i in range(5))],
}
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
SPELLINGS = {
    "rows": lambda: ROWS,
    "records": lambda: [dict(zip(COLUMNS, row, strict=True)) for row in ROWS],
    "dict": lambda: COLUMNS,
    "object array": lambda: np.array(ROWS, dtype=object),
    "object frame": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "arrow-backed": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars enum": lambda: pl.DataFrame(COLUMNS).cast({"word": pl.Enum(["z", "c", "b", "a"])}),
    "pyarrow": lambda: pa.table(COLUMNS),
    "pyarrow batch": lambda: pa.table(COLUMNS).to_batches()[0],
    "pyarrow with index": lambda: pa.table(pd.DataFrame(COLUMNS, index=list("uvwxyz"))),
    "repeated index": lambda: pd.DataFrame(COLUMNS, index=[5, 5, 3, 3, 0, 0]),
    "categories": lambda: pd.DataFrame(COLUMNS).astype({"word": pd.CategoricalDtype(list("zcba"))}),
    "other zone": lambda: pd.DataFrame(COLUMNS).assign(utc=lambda f: f.utc.dt.tz_convert("Asia/Tokyo")),
    "other unit": lambda: pd.DataFrame(COLUMNS).astype({"when": "M8[ms]", "day": "M8[s]", "span": "m8[ns]"}),
    "sparse": lambda: pd.DataFrame(COLUMNS).astype({"x": "Sparse[float]", "n": pd.SparseDtype(float, 1)}),
}


def encode(X, categorical_features="auto"):
    frame = as_frame(X)
    return FeatureEncoder.fit(frame, {"categorical_features": categorical_features}).transform(frame)


def assert_same(left, right):
    np.testing.assert_array_equal(left.numbers, right.numbers, strict=True)
    np.testing.assert_array_equal(left.levels, right.levels, strict=True)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_cells(spelling):
    reference, X = as_frame(pd.DataFrame(COLUMNS)), SPELLINGS[spelling]()
    encoder = FeatureEncoder.fit(reference)
    assert list(encoder.kinds.values()) == ["numeric"] * 2 + ["categorical"] * 2 + ["date"] * 5 + ["numeric"]
    if spelling != "other zone":  # in `fit`, the zone sets the calendar
        assert_same(encode(X), encoder.transform(reference))
    assert_same(encoder.transform(as_frame(X)), encoder.transform(reference))
    assert_same(encoder.transform(as_frame(X).iloc[1:3]), encoder.transform(reference.iloc[1:3]))
    pd.testing.assert_frame_equal(as_frame(as_frame(X)), as_frame(X))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_filled_alike_and_keeps_its_types(spelling):
    def fill(X):
        rng = np.random.default_rng(0)
        return encoder.fill(X, rng.normal(size=(6, encoder.n_numbers)) * 9, rng.random((6, 5)))

    reference, X = pd.DataFrame(COLUMNS), SPELLINGS[spelling]()
    encoder = FeatureEncoder.fit(reference)
    filled, before = fill(X), encoder.transform(reference)
    after, expected = encoder.transform(as_frame(filled)), encoder.transform(fill(reference))
    assert after.levels.all() and np.isfinite(after.numbers).all()
    np.testing.assert_array_equal(after.levels, expected.levels)
    np.testing.assert_allclose(after.numbers, expected.numbers, atol=0.02)  # decimals have two places
    seen = ~np.isnan(before.numbers)
    np.testing.assert_array_equal(after.numbers[seen], before.numbers[seen])
    assert_same(encoder.transform(as_frame(X)), before)
    if not isinstance(X, list | dict):
        assert type(filled) is type(X)
    if isinstance(X, pd.DataFrame):
        pd.testing.assert_series_equal(filled.dtypes, X.dtypes)
        pd.testing.assert_index_equal(filled.index, X.index)
    if isinstance(X, pl.DataFrame | pa.Table):
        assert filled.schema == X.schema


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_matrix,
        sparse.coo_array,
        sparse.dok_array,
        np.matrix,
        np.asfortranarray,
        lambda a: a.tolist(),
        lambda a: list(a),
        lambda a: a.astype(np.float16),
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(">f8"),
        lambda a: pd.DataFrame(a.astype(">f8")),
        lambda a: a.astype(str),
        lambda a: a.astype(bytes),
        lambda a: np.rec.fromarrays(a.T),
    ],
)
@pytest.mark.parametrize("declared", ["auto", [1]])
def test_numeric_containers(convert, declared):
    array = np.random.default_rng(0).choice([0.0, 2.0, 10.0, 31.0], (12, 3))
    assert_same(encode(convert(array), declared), encode(array, declared))


@pytest.mark.parametrize("dtype", [int, float])
def test_masked_cells_are_gaps(dtype):
    masked = np.ma.masked_equal(np.array([[1], [-9], [4]], dtype=dtype), -9)
    assert_same(encode(masked), encode([[1], [None], [4]]))
    assert masked.data[1, 0] == -9


def test_arrow_dictionaries_stay_categorical():
    table = pa.table({"code": pa.array(["10", "2", None, "2"]).dictionary_encode()})
    for X in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert encode(X).levels.tolist() == [[2], [1], [0], [1]]
        filled = FeatureEncoder.fit(as_frame(X)).fill(X, np.zeros((4, 0)), np.tile([0, 1], (4, 1)))
        assert as_frame(filled)["code"].tolist() == ["10", "2", "10", "2"]
    assert filled.dtypes.equals(X.dtypes)


@pytest.mark.parametrize("container", [pl.DataFrame, pa.table])
def test_a_gap_does_not_merge_large_integer_codes(container):
    assert encode(container({"id": [2**60, None, 2**60 + 1]}), ["id"]).levels.tolist() == [[1], [0], [2]]


def test_the_callers_frame_keeps_its_index():
    X = pd.DataFrame({"a": [1, 2]}, index=["p", "q"], dtype="Sparse[int]")
    assert as_frame(X)["a"].tolist() == [1, 2]
    assert X.index.tolist() == ["p", "q"]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.empty((0, 3)), "0 sample"),
        ([], "0 sample"),
        ([[], []], "0 feature"),
        (np.empty((12, 0)), r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required."),
        (np.ones(3), "Reshape your data"),
        (["a", "b"], "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (pl.Series([1, 2]), "Reshape your data"),
        (np.ones((2, 2, 2)), "must be 2-D"),
        (np.ones((2, 2, 2)).tolist(), "must be 2-D"),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({"a": 1}, "single row"),
        (np.ones((2, 2)) * 1j, "Complex data not supported"),
        ([[1j], [2]], "Complex data not supported"),
        (pd.DataFrame([[1, 2, 3]], columns=list("aba")), "duplicate column names: 'a'"),
        (sparse.coo_array((10**6, 10**5)), r"sparse.*745\.1 GiB"),
    ],
)
def test_bad_tables(X, message):
    with pytest.raises(ValueError, match=message):
        encode(X)


@pytest.mark.parametrize(
    ("X", "message"), [(None, "NoneType"), ("table.csv", "got str"), (pl.LazyFrame({"a": [1]}), "collect")]
)
def test_things_that_are_no_table(X, message):
    with pytest.raises(TypeError, match=message):
        as_frame(X)
