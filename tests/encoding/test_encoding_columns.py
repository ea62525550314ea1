"""How single columns are detected and encoded."""

import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

from npt_sklearn import DataWarning
from npt_sklearn._encoding.features import FeatureEncoder
from npt_sklearn._encoding.frames import as_frame

pytestmark = pytest.mark.filterwarnings("error")
RAW = Path(__file__).parents[2].parent / "shared" / "data" / "raw"


def table(values):
    typed = isinstance(values, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray)
    return pd.DataFrame({"c": pd.Series(values, dtype=None if typed else object)})


def fit(values, *args):
    return FeatureEncoder.fit(table(values), {"categorical_features": args[0]} if args else {})


def numbers(encoder, values):
    return encoder.transform(table(values)).numbers


def levels(encoder, values):
    return encoder.transform(table(values)).levels[:, 0].tolist()


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 0, 1], "numeric"),
        (["1.5", " ", " 2e3 ", "0.25", "0", None], "numeric"),
        (["1", "?", "NA", 3.5], "numeric"),
        ([10**30, 1], "numeric"),
        ([4.0, None, 4.0], "numeric"),
        ([True, None, False, pd.NA, np.nan, np.True_, " "], "categorical"),
        (np.array([True, False]), "categorical"),
        (["007", "12"], "categorical"),
        (["12345678901234567890", "12345678901234567891"], "categorical"),
        (["None", "NA"], "categorical"),
        (["1_0", "2"], "categorical"),
        (["a", 1, (2, "b"), b"c", {"d": [1]}, [3], {4}], "categorical"),
        (["yes", None], "categorical"),
        (pd.Categorical([1, 2]), "categorical"),
        (pd.cut([1, 5, 9], 2), "categorical"),
        (pd.interval_range(0, 3), "categorical"),
        (["2021-03-04", "2021-03-05T10:00", ""], "date"),
        (["2021-03-04 10:00:00+01:00", "2021-07-04T10:00:00Z"], "date"),
        (["10:30:00", "23:59"], "date"),
        (pd.PeriodIndex(["2020Q1", None, "2021Q3"], freq="Q"), "date"),
        (np.array(["1066-10-14", "2900-01-01"], dtype="M8[s]"), "date"),
        (pd.to_timedelta([1, 2, None]), "date"),
        ([None, np.nan, pd.NA, pd.NaT, ""], "ignored"),
        (np.full(3, np.nan), "ignored"),
        (pd.DatetimeIndex([None, None]), "ignored"),
        ([7, 7.0, "7"], "ignored"),
        (["a", "a"], "ignored"),
    ],
)
def test_kinds(values, kind):
    encoder = fit(values)
    cells = encoder.transform(table(values))
    assert encoder.kinds == {"c": kind}
    assert cells.numbers.shape == (len(values), encoder.n_numbers, 3)
    assert cells.levels.shape == (len(values), kind == "categorical")
    assert bool(encoder.n_numbers) == (kind in ("numeric", "date"))


def damped_ranks(x):
    """Mid-ranks in which a value that is repeated n times counts as √n."""
    weights = np.sqrt(pd.Series(x).value_counts().sort_index())
    return ((weights.cumsum() - weights / 2) / weights.sum() - 0.5)[x].to_numpy()


def test_channels_follow_their_formulas():
    x = np.random.default_rng(0).lognormal(0, 3, 500).round(1).repeat(2)
    z = (x - np.median(x)) / np.subtract(*np.percentile(x, [75, 25]))
    expected = [zscore(x), z / np.sqrt(1 + (z / 3) ** 2), damped_ranks(x)]
    np.testing.assert_allclose(numbers(fit(x), x)[:, 0].T, expected, atol=1e-6, rtol=1e-6)


def test_two_standard_deviations_stand_in_for_a_zero_iqr():
    x = np.array([0.0] * 9 + [10.0])
    assert numbers(fit(x), [6.0])[0, 0, 1] == pytest.approx(1 / np.sqrt(1 + 1 / 9))


def test_long_columns_keep_few_knots_and_close_ranks():
    x = np.random.default_rng(0).normal(size=120_000).clip(0)
    X = pd.DataFrame(np.tile(x[:, None], 20))  # more than one block of rows
    encoder = FeatureEncoder.fit(X)
    assert encoder.get_state()["scaler"]["knots"].shape[1] <= 20 * 2_000
    np.testing.assert_allclose(encoder.transform(X).numbers[:, -1, 2], damped_ranks(x), atol=1e-3)


@pytest.mark.parametrize(("scale", "offset"), [(2.0**1021, 0), (2.0**-1070, 0), (1, 1e15)])
def test_magnitude_and_offset_do_not_matter(scale, offset):
    x = np.array([-7.0, -2, 0, 1, 3, 5]).repeat(2)
    moved = x * scale + offset
    np.testing.assert_allclose(numbers(fit(moved), moved), numbers(fit(x), x), atol=1e-6)


@pytest.mark.parametrize("scale", [1, 1e-300])
def test_far_values_saturate(scale):
    cells = numbers(fit(np.array([-scale, scale] * 2)), [-1e308, 1e308])[:, 0]
    np.testing.assert_allclose(cells, [[-4, -3, -0.25], [4, 3, 0.25]])


def test_a_constant_with_gaps_keeps_its_pattern():
    np.testing.assert_array_equal(numbers(fit([0.1, None, 0.1]), [0.1, None])[:, 0], [[0] * 3, [np.nan] * 3])


@pytest.mark.parametrize("cell", [" ", None, pd.NA, pd.NaT, "n/a", "29.85", 29.85, Decimal("29.85")])
def test_one_cell_of_a_numeric_column(cell):
    encoder = fit(np.array([1.0, 50.0]))
    expected = numbers(encoder, np.array([29.85 if str(cell) == "29.85" else np.nan]))
    np.testing.assert_array_equal(encoder.transform(as_frame([[cell]])).numbers, expected)


@pytest.mark.parametrize(
    ("fitted", "cell"),
    [
        ([1, 2], "many"),
        ([1, 2], "1,234"),
        ([1, 2], pd.Timestamp("2020")),
        (["2020-01-01", "2020-01-02"], 5),
        (["2020-01-01", "2020-01-02"], "03/04/2021"),
        (["2020-01-01", "2020-01-02"], pd.Timestamp("2020", tz="UTC")),
    ],
)
def test_a_value_of_another_kind_is_refused(fitted, cell):
    with pytest.raises(ValueError, match=r"Column 'c' held .* in fit, but now contains"):
        fit(fitted).transform(pd.DataFrame({"c": [cell]}))


@pytest.mark.parametrize(
    "values", [np.array([1, np.inf]), [1, -np.inf], ["1", "inf"], ["1", "1e999"], [1, 10**400]]
)
def test_infinity_is_refused(values):
    with pytest.raises(ValueError, match="'c' contains infinity"):
        fit(values)
    with pytest.raises(ValueError, match="'c' contains infinity"):
        numbers(fit([1, 2]), values)


def test_dates_with_and_without_a_zone_do_not_mix():
    with pytest.raises(ValueError, match="'c' mixes dates"):
        fit(["2020-01-01 10:00", "2020-01-01 10:00Z"])


def test_dates_give_the_parts_that_vary():
    hours = pd.date_range("1965-01-01", periods=3000, freq="7h")
    day, year = 2 * np.pi * hours.hour / 24, 2 * np.pi * (hours.day_of_year - 1) / 365.25
    parts = [
        np.arange(3000),
        np.sin(day),
        np.cos(day),
        hours.day_of_week,
        hours.day,
        np.sin(year),
        np.cos(year),
    ]
    np.testing.assert_allclose(numbers(fit(hours), hours)[..., 0], zscore(np.transpose(parts)), atol=1e-5)
    np.testing.assert_array_equal(numbers(fit(hours), hours.astype(str)), numbers(fit(hours), hours))
    assert np.isnan(numbers(fit(hours), [None])).all()
    assert fit(hours[:3]).n_numbers == 1
    assert fit(pd.date_range("2020-01-01", periods=20)).n_numbers == 2


@pytest.mark.parametrize(
    ("fitted", "given", "expected"),
    [
        (["b", "a"], ["a", "b", "new", None, np.nan, pd.NA, ""], [1, 2, 0, 0, 0, 0, 0]),
        (np.array([10, 2]), np.array([2.0, np.nan, 10.0, 2.5]), [1, 0, 2, 0]),
        (np.array([10, 2]), ["2", "10.0"], [1, 2]),
        (np.array([2**60, 2**60 + 1]), pd.Categorical([2**60 + 1, None]), [2, 0]),
        (np.array([2**60, 2**60 + 1]), pd.array([2**60 + 1, None]), [2, 0]),
        (["007", "12", "x"], np.array([7, 12]), [1, 2]),
        (["07", "007"], [7, "7"], [0, 0]),
        ([True, False], ["False", "true", 1, 0.0], [1, 2, 2, 1]),
        ([b"a", b"b"], ["b"], [2]),
        (np.array([0.1, 0.2]), np.array([0.2], dtype=np.float32), [2]),
        (np.array([0.1, 0.2], dtype=np.float32), np.array([0.2]), [2]),
        (["2020-01-02", "2020-01-01"], pd.to_datetime(["2020-01-02"]), [2]),
        ([{"a": 1, "b": 2}, [1]], [{"b": 2, "a": 1}, np.array([1])], [2, 1]),
    ],
)
def test_levels_match_by_value(fitted, given, expected):
    encoder = fit(fitted, ["c"])
    assert levels(encoder, given) == expected
    assert encoder.transform(pd.concat([table(given)] * 9)).levels[:, 0].tolist() == expected * 9


def test_a_few_rare_levels_are_pooled_without_a_warning():
    encoder = fit([*"abcdefghijkl" * 2, "x", "y"])
    assert encoder.level_counts == (13,)
    assert levels(encoder, ["a", "x", "y", "new"]) == [1, 13, 13, 0]


def test_honest_high_cardinality_is_kept():
    assert fit([f"shop {i}" for i in range(900)] * 3).level_counts == (900,)


def test_without_labels_rare_ids_are_pooled():
    ids = [f"id{i}" for i in range(100)]
    X = pd.DataFrame({"id": ids, "note": [None] * 50 + ids[50:], "ticket": ["crew"] * 30 + ids[30:]})
    encoder = FeatureEncoder.fit(X)
    assert encoder.level_counts == (1, 2)
    new = as_frame([["id-new", "id-new", "id-new"], [None, None, "crew"]])
    assert encoder.transform(new).levels.tolist() == [[1, 2], [0, 1]]


def test_levels_are_bounded_and_the_most_frequent_stay():
    wide = [f"v{i}" for i in range(1500)] * 2 + ["z"] * 3
    single = fit(wide)
    many = FeatureEncoder.fit(pd.DataFrame({**dict.fromkeys(range(20), wide), 20: list("abc") * 1001}))
    assert single.level_counts == (1000,)
    assert levels(single, ["z"]) == [999]
    assert 9_900 < sum(many.level_counts) <= 10_000
    assert many.level_counts[-1] == 3


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        (["1,234", "56"], "thousands="),
        (["1,2", "2,3"], "decimal="),
        (["950", "1.200"], "thousands='.'"),
        ([*(f"{i} kg" for i in range(1, 20)), "5 g"], "one unit"),
        (["[0.1 0.2 ... 0.5]", "[0.3 0.4 ... 0.6]"], "pass lists"),
        ([[1.0], [1.0, 2.0], "soon"], "from 0 to 2 numbers a cell"),
        ([*range(30), "unknown"], "'unknown'.*pd.to_numeric"),
        ([*map(str, range(3000)), "<5"], "'<5'.*pd.to_numeric"),
        (["03/04/2021", "05/04/2021 10:00"], "pd.to_datetime"),
        (["03.04.2021", "05.04.2021"], "pd.to_datetime"),
        ([f"2021-02-{day:02}" for day in range(1, 31)], "'2021-02-29'.*None"),
    ],
)
def test_ambiguous_text_gets_one_warning(values, advice):
    with pytest.warns(DataWarning, match=rf"'c' \((read as|ignored).*{advice}") as caught:
        fit(values)
    assert [warning.filename for warning in caught] == [__file__]
    assert fit(values[-2:], ["c"]).kinds == {"c": "categorical"}


@pytest.mark.parametrize("sep", [";", "\t", "|"])
def test_a_file_read_with_the_wrong_separator(sep):
    X = pd.read_csv(io.StringIO("age job\n30 cook\n41 smith\n".replace(" ", sep)))
    with pytest.raises(ValueError, match="wrong separator") as caught:
        FeatureEncoder.fit(X)
    assert f"sep={sep!r}" in str(caught.value)
    assert fit([f"a{sep}b", "a", f"a{sep}b{sep}c"]).kinds == {"c": "categorical"}


@pytest.mark.parametrize("features", [["b"], [1], (np.int64(1),), [False, True], pd.Index(["b"]), {"b"}])
def test_categorical_features(features):
    X = pd.DataFrame({"a": [1, 2], "b": [1, 2]})
    assert FeatureEncoder.fit(X, {"categorical_features": features}).kinds == {
        "a": "numeric",
        "b": "categorical",
    }


@pytest.mark.parametrize("features", [["z"], [2], [-1], [True], [True, 0], [[0]], [1]])
def test_bad_categorical_features(features):
    with pytest.raises(ValueError, match="categorical_features"):
        FeatureEncoder.fit(pd.DataFrame({1: [1, 2], "b": [1, 2]}), {"categorical_features": features})


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (["a", "b", "c"], ["b", "a", "c"], "out of order: 'b', 'a'"),
        (["a", "b"], ["a", "z"], "absent: 'b'; new: 'z'"),
        (["a", "b"], ["a"], "absent: 'b'"),
        ([0, 1], [1, 0], "out of order: 1, 0"),
        ([1, 0], [0, 1], "out of order"),
        ([0, 1], [1, 2], "absent: 0; new: 2"),
        ([0, 1], [0, 1, 2], "new: 2"),
        ([("a", 1), ("a", 2)], [("a", 2), ("a", 1)], "out of order"),
    ],
)
def test_changed_columns_are_named(fitted, given, message):
    encoder = FeatureEncoder.fit(pd.DataFrame(np.eye(len(fitted)), columns=fitted))
    with pytest.raises(ValueError, match=message):
        encoder.transform(pd.DataFrame(np.eye(len(given)), columns=given))


@pytest.mark.skipif(not RAW.is_dir(), reason="needs the raw data files")
@pytest.mark.parametrize(
    ("file", "kinds"),
    [
        ("titanic_train.csv", {"Name": "ignored", "Cabin": "categorical", "Age": "numeric"}),
        ("Telco-Customer-Churn.csv", {"customerID": "ignored", "TotalCharges": "numeric"}),
        ("taxis.csv", {"pickup": "date", "pickup_zone": "categorical"}),
        ("bank.csv", {"month": "categorical", "balance": "numeric"}),
    ],
)
def test_raw_files(file, kinds):
    encoder = FeatureEncoder.fit(as_frame(pd.read_csv(RAW / file, sep=";" if "bank" in file else ",")))
    assert kinds.items() <= encoder.kinds.items()


@pytest.mark.skipif(not RAW.is_dir(), reason="needs the raw data files")
@pytest.mark.parametrize("header", [0, None])
def test_the_semicolon_file(header):
    with pytest.raises(ValueError, match="semicolons"):
        FeatureEncoder.fit(as_frame(pd.read_csv(RAW / "bank.csv", header=header)))
