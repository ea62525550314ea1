"""Labels, regression targets, weights and groups."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.stats import zscore
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight

from npt_sklearn import DataWarning
from npt_sklearn._encoding.arrays import check_weights, encode_groups
from npt_sklearn._targets.classes import Classes
from npt_sklearn._targets.numbers import Numbers
from npt_sklearn._targets.tweedie import Tweedie

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (["b", "a", "b"], np.array(["a", "b"])),
        (np.array([10, -2, 10], dtype=np.int8), np.array([-2, 10], dtype=np.int8)),
        ([3.0, 1.0, 3.0], np.array([1.0, 3.0])),
        (pd.Series([True, False, True], dtype="boolean"), np.array([False, True])),
        (pd.Series([7, 5, 7], dtype="Int64", index=[2, 1, 0]), np.array([5, 7])),
        (pd.Categorical(["b", "a", "b"], categories=["z", "b", "a"]), np.array(["a", "b"], dtype=object)),
        (pd.Categorical([1.5, 0.5, 1.5]), np.array([0.5, 1.5])),
        (pl.Series(["b", "a", "b"], dtype=pl.Categorical), np.array(["a", "b"], dtype=object)),
        (pl.Series([True, False, True]), np.array([False, True])),
        (pa.array([2, 1, 2]), np.array([1, 2])),
        (["1", 1, "1"], np.array([1, "1"], dtype=object)),
        ([2**63 + 1, -1, 2**63 + 1], np.array([-1, 2**63 + 1], dtype=object)),
        (["x", "None", "x"], np.array(["None", "x"])),
    ],
)
def test_classes_keep_their_values_and_type(y, classes):
    encoder = Classes.fit(y)
    np.testing.assert_array_equal(encoder.classes, classes, strict=True)
    np.testing.assert_array_equal(encoder.encode(y), np.float32([[0, 1], [1, 0], [0, 1]]), strict=True)


def test_a_column_of_labels_gets_scikit_learns_warning():
    with pytest.warns(DataConversionWarning, match="A column-vector y was passed"):
        encoder = Classes.fit(pd.DataFrame({"y": [2, 1]}, dtype="Int64"))
    np.testing.assert_array_equal(encoder.classes, np.array([1, 2]), strict=True)


@pytest.mark.parametrize("encoder", [Classes, Numbers])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        ([1, np.nan], "X_unlabeled"),
        (["1", None], "X_unlabeled"),
        (["1", np.nan], "X_unlabeled"),
        (pd.Series([1, None], dtype="Int64"), "X_unlabeled"),
        (np.ma.masked_equal([1, 2], 2), "X_unlabeled"),
        ([1, np.inf], "infinity"),
        ([1j, 2], "Complex data not supported"),
        ([], "shape"),
        (np.ones((2, 2, 2)), "shape"),
        ("target", "one entry for each row"),
        (sparse.csr_array(np.eye(2)), "sparse"),
    ],
)
def test_bad_targets(encoder, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        encoder.fit(y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Classes.fit([1, 2.5]), "Unknown label type: continuous.*NPTRegressor"),
        (lambda: Classes.fit(np.array([1, 2.5], dtype=object)), "Unknown label type"),
        (lambda: Classes.fit(np.eye(2)), "one label for each row"),
        (lambda: Classes.fit(["a", "b"]).encode(["c"], "y_val"), "y_val has labels.*: 'c'"),
        (lambda: Numbers.fit(["1", "high"]), "'high'.*NPTClassifier"),
        (lambda: Numbers.fit(pd.date_range("2020", periods=2)), "must hold numbers"),
        (lambda: Numbers.fit([1, 2]).encode(np.eye(2), "y_val"), "y_val has 2 target"),
        (lambda: Numbers.fit([1, 2]).encode([1e300], "y_val"), "y_val has values too far"),
    ],
)
def test_targets_of_the_wrong_kind(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("class_weight", ["balanced", {"b": 3}, {"a": 0, "b": 1, "c": 2, "absent": 5}])
def test_class_weights_agree_with_scikit_learn(class_weight):
    y = list("abbcbc")
    expected = compute_sample_weight(class_weight or {}, y)
    np.testing.assert_allclose(
        Classes.fit(y).class_weights(y, class_weight or {}, np.ones(6))[[0, 1, 1, 2, 1, 2]],
        expected / expected.mean(),
    )


@pytest.mark.parametrize("class_weight", [{"0": 2}, {0: -1}, {0: np.nan}, {0: "1"}, {0: 0, 1: 0}])
def test_bad_class_weights(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        Classes.fit([0, 1]).class_weights([0, 1], class_weight, np.ones(2))


@pytest.mark.parametrize(
    "convert", [lambda y: y * 1e306, lambda y: y * 1e-306, lambda y: y + 10**12, np.int8]
)
def test_targets_of_any_magnitude(convert):
    plain = np.array([-120, 0, 30, 126])
    y = convert(plain)
    scaler = Numbers.fit(y)
    z = scaler.encode(y)
    np.testing.assert_allclose(z, np.float32(zscore(plain)[:, None]), atol=1e-6)
    np.testing.assert_allclose(scaler.decode(z), y, rtol=0, atol=1e-6 * (y.max() / 2 - y.min() / 2))


def test_a_constant_target_comes_back_exactly():
    scaler = Numbers.fit([0.1] * 7)
    assert scaler.encode([0.1]).tolist() == [[0]]
    assert scaler.decode(np.array([[3.0]])).tolist() == [0.1]


def test_inverse_keeps_the_shape_of_y():
    z = np.array([[[-1, 0, 9], [-1, 0, 9]]], dtype=np.float32)
    assert Numbers.fit([[0, 10], [2, 30]]).decode(z).tolist() == [[[0, 1, 10], [10, 20, 110]]]
    assert Numbers.fit([0, 2]).decode(z[:, :1]).tolist() == [[0, 1, 10]]
    assert Numbers.fit([[0], [2]]).decode(z[:, :1, 0]).tolist() == [[0]]
    assert Numbers.fit([0, 2]).decode(z[:, :1, 0]).tolist() == [0]


def test_weights_are_a_float_copy():
    weights = np.array([0.0, 2.0])
    assert not np.shares_memory(check_weights(weights, 2), weights)
    np.testing.assert_array_equal(check_weights(pd.Series([0, 2], index=[1, 0]), 2), weights, strict=True)
    assert check_weights(None, 2).tolist() == check_weights(1, 2).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1], "shape"),
        (np.ones((2, 2)), "shape"),
        ([1, np.nan], "NaN"),
        ([1, pd.NA], "real number"),
        (["a", "b"], "real number"),
        ([1, -1], "negative"),
        ([0, 0], "weight.*zero"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        check_weights(weights, 2)


@pytest.mark.parametrize(
    "groups",
    [
        ["c", "a", "b", "a"],
        ["1", 1, 2.5, 1.0],
        [(2, "a"), (1, "a"), (1, "b"), (1, "a")],
        [[9], [0], [4], [0]],
    ],
)
def test_groups(groups):
    np.testing.assert_array_equal(encode_groups(groups, 4), np.array([2, 0, 1, 0]), strict=True)


@pytest.mark.parametrize(
    ("groups", "message"), [([1], "shape"), (np.eye(2), "shape"), (["a", None], "missing")]
)
def test_bad_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        encode_groups(groups, 2)


@pytest.mark.parametrize("blank", ["", " ", b"\t"])
def test_a_blank_label_is_a_gap(blank):
    for encoder in Classes, Numbers:
        with pytest.raises(ValueError, match="blank text in 1 row.*first in row 2"):
            encoder.fit(["1", "0", blank])


@pytest.mark.parametrize(
    ("y", "named"), [(["Yes", "yes ", "no"], "'Yes', 'yes '"), (["a", "b", "nan"], "'nan'")]
)
def test_classes_that_look_like_slips_get_a_warning(y, named):
    with pytest.warns(UserWarning, match=named):
        assert Classes.fit(y).n_outputs == 3


def test_a_weight_counts_in_the_targets_statistics_as_repeats_do():
    weighted, repeated = (
        Numbers.fit([1, 2, 9], np.array([3.0, 1, 2])),
        Numbers.fit([1, 1, 1, 2, 9, 9]),
    )
    np.testing.assert_allclose(weighted.moments, repeated.moments)
    balanced = Classes.fit(list("ab")).class_weights(list("ab"), "balanced", np.array([3.0, 1]))
    np.testing.assert_allclose(balanced, [2 / 3, 2])


def test_one_narrow_target_among_counts_gets_a_warning():
    with pytest.warns(DataWarning, match="Column 1 of y.*squared error, and not by 'poisson'"):
        Tweedie.fit([[0, 1000], [5, 1001]])
