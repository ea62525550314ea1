"""Inputs that break tabular estimators, each with its right result, for both estimators and architectures."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from support import answers, table, target_for, tiny

from npt_sklearn import NPTClassifier, NPTRegressor

X, y = table()
NUMBERS = X[["size", "noise"]]


def quick(cls, architecture="compact", **params):
    """Most cases compare two readings of a table, and any difference shows after the first steps."""
    return tiny(cls, architecture, **{"max_steps": 2} | params)


@pytest.fixture(params=[NPTClassifier, NPTRegressor])
def cls(request):
    return request.param


@pytest.fixture
def fit(cls, architecture):
    def fit(X, y=y, fit_params=(), **params):
        return quick(cls, architecture, **params).fit(X, target_for(cls, y), **dict(fit_params))

    return fit


def test_every_container_gives_the_same_predictions(fit):
    expected = answers(fit(X), X)
    spellings = [
        X.to_numpy(),
        X.to_numpy().tolist(),
        X.convert_dtypes(),
        X.convert_dtypes(dtype_backend="pyarrow"),
        X.astype({"colour": pd.CategoricalDtype(["red", "unused", "blue", "green"])}),
        X.set_axis(np.arange(len(X))[::-1] // 2),
        pl.from_pandas(X),
        pa.Table.from_pandas(X),
    ]
    for spelling in spellings:
        assert_array_equal(answers(fit(spelling), spelling), expected)


def test_sparse_input_is_made_dense_or_refused_with_its_size(fit):
    dense = np.where(NUMBERS > 0, NUMBERS, 0)
    expected = answers(fit(dense), dense)
    for spelling in sparse.csr_matrix(dense), pd.DataFrame(dense).astype(pd.SparseDtype(float, 0)):
        assert_array_equal(answers(fit(spelling), spelling), expected)
    with pytest.raises(ValueError, match=r"\d Gi?B"):
        fit(sparse.csr_matrix((10**6, 9000)), np.arange(10**6))


def test_none_nan_na_and_unseen_levels_all_mean_missing(fit):
    model = fit(X.assign(colour=X["colour"].astype(object).mask(X.index % 7 == 0, None)), transductive=False)
    rows = X.iloc[[1] * 5].assign(colour=np.array([None, np.nan, pd.NA, "mauve", "red"], dtype=object))
    found = answers(model, rows)
    assert (found[:4] == found[0]).all() and (found[4] != found[0]).all()


@pytest.mark.parametrize("columns", [["flag", "colour"], ["colour"], ["size"]], ids=str)
def test_few_columns(fit, columns):
    assert len(np.unique(answers(fit(X[columns]), X[columns]), axis=0)) >= 3


def test_codes_match_by_value_when_a_gap_turns_them_to_floats(fit):
    codes = X.assign(colour=X["colour"].map({"red": 2, "green": 5, "blue": 7}))
    model = fit(codes, categorical_features=["colour"], transductive=False)
    floats = codes.assign(colour=codes["colour"].where(X.index > 0))
    assert model.column_kinds_["colour"] == "categorical"
    assert_allclose(answers(model, floats)[1:], answers(model, codes)[1:], atol=1e-5)


def test_empty_constant_and_extreme_columns_give_finite_predictions(fit):
    odd = X.assign(
        empty=np.nan, none=None, constant=3, word="same", nearly=np.where(X.index == 4, 1.0, np.nan)
    )
    model = fit(odd)
    assert model.column_kinds_["empty"] == model.column_kinds_["constant"] == "ignored"
    for rows in odd, odd.assign(size=np.nan, colour=None, empty=5.0), odd.assign(size=1e300, noise=-1e300):
        assert np.isfinite(answers(model, rows)).all()
    assert np.isfinite(answers(fit(odd[["constant"]]), odd[["constant"]])).all()
    with pytest.raises(ValueError, match="size"):
        model.predict(odd.assign(size=np.inf))


@pytest.mark.slow_variants
def test_a_gap_that_training_never_had_is_answered_from_the_other_columns(fit, cls):
    X, y = table(400)
    X = X.assign(echo=X["size"] + np.random.default_rng(0).normal(0, 0.1, 400))
    model = fit(X, y, max_steps=120, batch_size=96)
    assert model.score(X.assign(size=np.nan), target_for(cls, y)) > 0.75


@pytest.mark.slow_variants
def test_dates_and_times_are_used(fit, cls):
    days = pd.to_timedelta((y * 100).round(), unit="D")
    when = pd.Series(pd.Timestamp("2020-01-01") + days).mask(X.index == 3)
    dates = pd.DataFrame(
        {
            "naive": when,
            "zoned": when.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
            "duration": days,
            "period": when.dt.to_period("M"),
            "text": when.dt.strftime("%Y-%m-%d %H:%M:%S"),
        }
    )
    model = fit(dates, max_steps=60)
    assert set(model.column_kinds_.values()) == {"date"}
    assert model.score(dates, target_for(cls, y)) > 0.85


def test_numbers_stored_as_text(fit):
    gaps = X.assign(size=X["size"].round(2).mask(X.index == 5))
    text = gaps.assign(size=gaps["size"].map(lambda value: " " if np.isnan(value) else f"{value}"))
    model = fit(text)
    assert_array_equal(answers(model, text), answers(fit(gaps), gaps))

    blank, none, spelt, number = (answers(model, X[:1].assign(size=[v])) for v in (" ", None, "0.85", 0.85))
    assert (blank == none).all() and (spelt == number).all() and (blank != number).all()
    with pytest.raises(ValueError, match="size"):
        model.predict(X[:1].assign(size="large"))


def test_codes_stay_categorical(fit):
    digits = pd.Series(X.index % 3).astype(str)
    codes = X.assign(zeros="0" + digits, declared=digits.astype("category"), named=digits)
    kinds = fit(codes, categorical_features=["named"]).column_kinds_
    assert {kinds["zeros"], kinds["declared"], kinds["named"]} == {"categorical"}


@pytest.mark.parametrize("values", [["1,234", "2,500", "3,100"], ["03/04/2021", "05/06/2021", "01/02/2022"]])
def test_ambiguous_text_gets_one_warning(fit, values):
    with pytest.warns(UserWarning, match="odd") as caught:
        fit(X.assign(odd=values * 40))
    assert len(caught) == 1


def test_ids_of_each_row_change_nothing(fit):
    named = X.assign(name=[f"Person {i}" for i in X.index], ticket=[f"T-{i}" for i in X.index])
    assert_array_equal(answers(fit(named), named), answers(fit(X), X))


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (X[["noise", "size", "colour", "flag"]], "noise"),
        (X.rename(columns={"flag": "banner"}), "banner"),
        (X.drop(columns="colour"), "colour"),
    ],
    ids=["reordered", "renamed", "absent"],
)
def test_other_columns_at_predict_are_named(fit, changed, message):
    with pytest.raises(ValueError, match=message):
        fit(X).predict(changed)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (X[:0], "0 sample"),
        (X[:50], "120 entries for 50 rows"),
        (X.set_axis(["a", "a", "b", "c"], axis=1), "'a'"),
        (y, "Reshape"),
        (X.assign(size=1j), "Complex"),
        (pd.DataFrame({'age;"job";"y"': [f'{i};"cook";"no"' for i in X.index]}), "semicolon"),
    ],
    ids=["no rows", "lengths", "duplicate names", "1-D", "complex", "semicolons"],
)
def test_a_malformed_table_is_refused(fit, bad, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(bad)


def test_the_callers_data_is_not_modified(cls, architecture):
    frame, target, weights = X.copy(), target_for(cls, y).copy(), np.arange(120.0)
    target.flags.writeable = weights.flags.writeable = False
    quick(cls, architecture).fit(frame, target, weights).predict(frame)
    pd.testing.assert_frame_equal(frame, X)


@pytest.mark.parametrize(
    "pair",
    [
        np.array([False, True]),
        np.array([-7, 2**60]),
        np.array([1.0, 3.0]),
        np.array(["2020", "2021"], "datetime64[D]"),
    ],
    ids=str,
)
def test_labels_come_back_as_they_were(architecture, pair):
    labels = pair[(y < np.median(y)).astype(int)]
    model = tiny(NPTClassifier, architecture, max_steps=60).fit(X, labels)
    assert model.predict(X).dtype == labels.dtype and (model.predict(X) == labels).mean() > 0.85
    assert_array_equal(model.classes_[model.predict_proba(X).argmax(1)], model.predict(X))


def test_a_singleton_class_stays(architecture):
    model = quick(NPTClassifier, architecture).fit(X[:41], ["a"] * 20 + ["b"] * 20 + ["c"])
    assert model.predict_proba(X).shape == (120, 3)
    assert 40 in model.neighbors(X[40:41], 41)[1]


def test_the_scale_of_a_target_does_not_matter(architecture):
    whole = (100 * y).round()
    expected = quick(NPTRegressor, architecture).fit(X, whole).predict(X)
    for target, scale, offset in (
        (whole.astype(np.int16), 1, 0),
        (whole * 1e-200, 1e-200, 0),
        (whole + 1e12, 1, 1e12),
    ):
        assert_allclose(
            (quick(NPTRegressor, architecture).fit(X, target).predict(X) - offset) / scale, expected, atol=0.1
        )
    assert (quick(NPTRegressor, architecture).fit(X, np.full(120, 0.1)).predict(X) == 0.1).all()


def test_bad_labels_are_named(cls, architecture):
    with pytest.raises(ValueError, match="X_unlabeled"):
        quick(cls, architecture).fit(X, np.r_[np.nan, y[1:].round()])
    with pytest.raises(ValueError, match="y_val.*stranger"):
        quick(cls, architecture).fit(X, y.round(), X_val=X[:1], y_val=["stranger"])


@pytest.mark.parametrize("class_weight", ["even", [1, 2]])
def test_class_weights_of_another_form_are_refused(class_weight):
    with pytest.raises(ValueError, match="class_weight must be a dict"):
        tiny(NPTClassifier, class_weight=class_weight).fit([[0], [1]], [0, 1])


@pytest.mark.slow
def test_class_weights_go_by_the_original_labels(architecture):
    labels = np.where(X.index % 5 == 0, "rare", "common")
    unseen = X.assign(**{name: np.roll(X[name], j) for j, name in enumerate(X)})
    shares = [
        tiny(NPTClassifier, architecture, class_weight=weights, max_steps=30)
        .fit(X, labels)
        .predict_proba(unseen)[:, 1]
        .mean()
        for weights in (None, "balanced", {"rare": 40, "common": 1})
    ]
    assert shares[0] + 0.1 < shares[1] < shares[2] - 0.1


def test_a_weight_of_zero_drops_the_row(cls, architecture):
    target, kept = target_for(cls, y), X.index % 3 > 0
    weighted = quick(cls, architecture).fit(X, target, sample_weight=kept * 2.0)
    dropped = quick(cls, architecture).fit(X[kept], target[kept])
    assert_array_equal(answers(weighted, X), answers(dropped, X))
    assert_array_equal(weighted.neighbors(X)[1], np.flatnonzero(kept)[dropped.neighbors(X)[1]])
    for weights in np.zeros(120), np.r_[-1, np.ones(119)]:
        with pytest.raises(ValueError, match="sample_weight"):
            weighted.fit(X, target, sample_weight=weights)


def test_heavier_rows_pull_the_prediction(architecture):
    """Each value of the one feature has both labels equally often, so only the weights break the tie."""
    feature, target = np.arange(120)[:, None] // 40, np.arange(120) % 2
    model = tiny(NPTRegressor, architecture, max_steps=40).fit(feature, target, sample_weight=1 + 8 * target)
    assert model.predict(feature).mean() == pytest.approx(0.9, abs=0.1)


def test_a_column_of_targets_and_a_single_row(cls, architecture):
    target = target_for(cls, y)
    with warnings.catch_warnings(action="ignore", category=DataConversionWarning):
        column = quick(cls, architecture).fit(X, target[:, None])
    assert column.predict(X[:1]).shape == ((1, 1) if cls is NPTRegressor else (1,))
    assert_array_equal(
        answers(column, X).ravel(), answers(quick(cls, architecture).fit(X, target), X).ravel()
    )


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7])
def test_a_handful_of_rows_trains_without_nan(fit, n_rows):
    model = fit(X[:n_rows], y[:n_rows], p_feature=0.001, p_target=0.001, max_steps=8)
    assert np.isfinite([epoch["train_loss"] for epoch in model.history_]).all()
    assert np.isfinite(answers(model, X)).all()


def test_fitting_again_forgets_the_first_table(fit, cls):
    again = fit(X).fit(NUMBERS.to_numpy(), target_for(cls, y))
    assert not hasattr(again, "feature_names_in_")
    assert_array_equal(answers(again, NUMBERS.to_numpy()), answers(fit(NUMBERS), NUMBERS))
