"""Predictions written back into gaps."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from npt_sklearn._encoding.features import FeatureEncoder
from npt_sklearn._encoding.frames import as_frame

pytestmark = pytest.mark.filterwarnings("error")


def fill(X, fitted=None, z=0.0):
    """Predicts the z-score `z` for every number, and each column's last level."""
    encoder, n_rows = FeatureEncoder.fit(as_frame(X if fitted is None else fitted)), len(as_frame(X))
    scores = np.tile(np.arange(sum(encoder.level_counts)), (n_rows, 1))
    return encoder.fill(X, np.full((n_rows, encoder.n_numbers), z), scores)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([0.5, 2.0], "float32", 1.25),
        ([0.5, 2.0], "Sparse[float32]", 1.25),
        ([1, 2, 2], "float64", 2),
        ([1, 2, 2], "Int8", 2),
        ([2**62 + 1, -(2**62) - 1], "Int64", 0),
        (["1.5", "2.0"], "string", "1.75"),
        (["1", "3"], object, "2"),
        ([True, False], "boolean", True),
        ([True, False], object, True),
        (["b", "a"], pd.CategoricalDtype(["b", "z", "a"], ordered=True), "b"),
        ([dt.date(2020, 1, 1), dt.date(2020, 1, 3)], "category", dt.date(2020, 1, 3)),
        (["2020-01-01", "2020-01-02", "2020-01-05"], object, "2020-01-03"),
        (["2020-01-01T10:00:00", "2020-01-01T12:00:00"], object, "2020-01-01T11:00:00"),
        (["2020-01-01", "2020-01-03"], "datetime64[s, Asia/Tokyo]", "2020-01-02"),
        (["2020-01", "2020-05"], "period[M]", "2020-03"),
        (["1h", "3h"], "timedelta64[ns]", "2h"),
        (["10ns", "30ns"], "timedelta64[ns]", "20ns"),
    ],
)
def test_a_gap_is_filled_in_the_columns_own_type(values, dtype, expected):
    X = pd.DataFrame({"c": pd.Series([*values, None], dtype=dtype)})
    before = X.copy()
    pd.testing.assert_frame_equal(fill(X), pd.DataFrame({"c": pd.Series([*values, expected], dtype=dtype)}))
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize(("z", "expected"), [(1e30, 4.5), (-1e30, 0.5), (0.5, 3.5)])
def test_filled_numbers_stay_in_the_training_range(z, expected):
    assert fill(np.array([[np.nan], [99]]), [[0.5], [4.5]], z).tolist() == [[expected], [99]]


def test_each_column_reads_its_own_predictions():
    days = pd.date_range("2020-01-01", periods=21)
    X = pd.DataFrame(
        {"a": list("xyz") * 7, "day": days, "one": 1, "x": [0.5, 1, 1.5] * 7, "b": list("ppq") * 7}
    )
    encoder = FeatureEncoder.fit(X)
    cells = encoder.transform(X)
    scores = np.hstack([np.eye(n)[codes - 1] for n, codes in zip((3, 2), cells.levels.T, strict=True)])
    gaps = X.mask(np.arange(X.size).reshape(X.shape) % 2 == 0)
    pd.testing.assert_frame_equal(encoder.fill(gaps, cells.numbers[..., 0], scores), X, check_dtype=False)


def test_the_pooled_level_is_never_chosen_and_unseen_levels_stay():
    filled = fill([["new"], ["x"], [None], [" "]], [[level] for level in "abcdefghijkl" * 2 + "xy"])
    assert filled.ravel().tolist() == ["new", "x", "l", "l"]


def test_constant_and_empty_columns():
    fitted = pd.DataFrame({"n": [0.1] * 2, "word": ["a"] * 2, "empty": [np.nan] * 2})
    filled = fill(pd.DataFrame({"n": [np.nan, 5], "word": [None, "b"], "empty": [np.nan, 1]}), fitted)
    pd.testing.assert_frame_equal(
        filled, pd.DataFrame({"n": [0.1, 5], "word": ["a", "b"], "empty": [np.nan, 1]})
    )


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_column_of_gaps_takes_the_type_that_it_needs(container, gap):
    days = [dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 3)]
    fitted = {"code": ["007", "008"], "x": [0.5, 2.0], "day": days, "flag": [True, False]}
    filled = as_frame(fill(container({name: [gap] for name in fitted}), fitted))
    assert filled.iloc[0].tolist() == ["008", 1.25, dt.datetime(2020, 1, 2), True]


def test_a_level_that_the_categories_lack_is_added():
    filled = fill(pd.DataFrame({"c": pd.Categorical(["a", None])}), {"c": ["a", "b"]})
    assert filled["c"].cat.categories.tolist() == filled["c"].tolist() == ["a", "b"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("wrap", [np.asarray, np.ma.masked_invalid])
def test_arrays_keep_their_dtype(dtype, wrap):
    X = wrap(np.array([[0.5, 1], [np.nan, 2], [2, 3]], dtype=dtype))
    np.testing.assert_array_equal(fill(X), np.array([[0.5, 1], [1.25, 2], [2, 3]], dtype=dtype), strict=True)
    assert np.isnan(np.asarray(X)[1, 0])


@pytest.mark.parametrize("X", [[[1], [None], [3]], sparse.csr_array([[1], [np.nan], [3]])])
def test_lists_and_sparse_matrices_become_float_arrays(X):
    np.testing.assert_array_equal(fill(X), np.array([[1.0], [2], [3]]), strict=True)


def test_a_table_without_gaps_is_copied():
    array = np.eye(2)
    assert not np.shares_memory(fill(array), array)
    assert not np.shares_memory(fill(pd.DataFrame(array, copy=False))[0].to_numpy(), array)


def test_predictions_that_are_not_finite_are_refused():
    with pytest.raises(ValueError, match="finite predictions"):
        fill([[1], [None], [3]], z=np.nan)
