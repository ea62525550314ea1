"""Records, and values that change between fit and predict."""

import warnings
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from support import linear, table, tiny

from npt_sklearn import DataWarning, NPTClassifier, NPTImputer, NPTRegressor

pytestmark = pytest.mark.filterwarnings("error::npt_sklearn.DataWarning")
few = settings(max_examples=10, deadline=None, derandomize=True, database=None)
X, y = table(200)
X = X.assign(zip=["01234", "04321"] * 100, sku=["101", "202", "303", "101"] * 50, constant=1)


@pytest.fixture(scope="module")
def model():
    return tiny(NPTRegressor).fit(X, y)


@few
@given(st.randoms(), st.sampled_from([dict, pd.Series]))
def test_records_are_read_by_name(model, random, container):
    records = [
        container(dict(random.sample([*row.items(), ("extra", 1)], len(row) + 1)))
        for row in X[:6].to_dict("records")
    ]
    assert_array_equal(model.predict(records), model.predict(X[:6]))


def test_so_are_named_tuples_series_in_fit_and_the_imputers_records(model):
    Row, backwards = namedtuple("Row", X.columns[::-1]), X[X.columns[::-1]]
    assert_array_equal(model.predict([Row(*row) for row in backwards[:6].to_numpy()]), model.predict(X[:6]))
    mixed = [(backwards if i % 2 else X).iloc[i] for i in range(200)]
    assert_array_equal(tiny(NPTRegressor).fit(mixed, y).predict(X), model.predict(X))
    imputer = tiny(NPTImputer).fit(X)
    assert imputer.transform([Row(*backwards.iloc[0])])["noise"][0] == imputer.transform(X[:1])["noise"][0]
    assert (
        imputer.transform(backwards[:1].to_dict("records"))["noise"][0]
        == imputer.transform(X[:1])["noise"][0]
    )


def test_an_absent_key_is_a_gap_with_a_warning_if_no_record_has_it(model):
    first, second = X[:2].drop(columns="constant").to_dict("records")
    first["Size"] = first.pop("size")
    expected = model.predict(X[:2].assign(size=[np.nan, second["size"]]))
    assert_array_equal(model.predict([first, second]), expected)
    with pytest.warns(DataWarning, match="No record has 'size'.*'Size' instead"):
        assert_allclose(model.predict([first]), expected[:1], atol=1e-5)
    with pytest.raises(ValueError, match="feature names"):
        model.predict([{"other": 1}])


@few
@given(st.sampled_from([str.upper, str.title, str]), st.text(" \t\xa0", max_size=2))
def test_an_unambiguous_respelling_changes_nothing(model, case, padding):
    assert_array_equal(
        model.predict(X.assign(colour=padding + X["colour"].map(case) + padding)), model.predict(X)
    )


@pytest.mark.parametrize("n_rows", [20, 20_000])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"colour": 2}, "'colour' has values that fit never met, such as 2,.*like 'blue'"),
        ({"zip": "1234"}, "'zip' has values that fit never met, such as '1234'"),
        ({"sku": "SKU42"}, "'sku' held numbers, and 'SKU42' is read as missing.*categorical_features"),
        ({"size": 1000.0}, "'size' is mostly far outside its range"),
    ],
)
def test_a_lost_column_gets_one_warning_at_the_callers_line(model, change, message, n_rows):
    with pytest.warns(DataWarning, match=message) as caught:
        Pipeline([("npt", model)]).predict(X.sample(n_rows, replace=True, random_state=0).assign(**change))
    assert [warning.filename for warning in caught] == [__file__]


def test_a_few_new_values_get_none_and_a_word_among_real_numbers_is_refused(model):
    assert len(model.predict(X.assign(colour=["pink", *X["colour"][1:]]))) == 200
    with pytest.raises(ValueError, match="'size' held numbers"):
        model.predict(X.assign(size="large"))


@pytest.mark.parametrize("column", [7, [f"id{i}" for i in range(200)]], ids=["constant", "ids"])
def test_with_no_usable_column_the_answer_is_the_base_rate_at_once(architecture, column):
    X, weights = pd.DataFrame({"c": column}, index=range(200)), np.linspace(1, 3, 200)
    with pytest.warns(DataWarning, match="'c'.*base rate"):
        classifier = NPTClassifier(architecture=architecture).fit(X, y > 1, weights)
        regressor = NPTRegressor(architecture=architecture).fit(X, y)
    assert classifier.n_steps_ == regressor.n_steps_ == 0
    assert_allclose(classifier.predict_proba(X)[:, 1], np.average(y > 1, weights=weights), atol=1e-5)
    assert_allclose(regressor.predict(X), y.mean(), atol=1e-5)
    assert_allclose(regressor.predict(X[:1], quantiles=[0.1, 0.9])[0], np.quantile(y, [0.1, 0.9]), atol=0.15)


def test_numbers_of_rows_that_were_sorted_by_class_are_not_used():
    order = np.argsort(y > 1, kind="stable")
    numbered = X.assign(row=np.argsort(order))
    model = tiny(NPTClassifier, max_steps=1).fit(numbered[:150], y[:150] > 1)
    assert model.column_kinds_["row"] == "ignored"
    assert (
        tiny(NPTClassifier, max_steps=1).fit(X.assign(row=range(200)), y > 1).column_kinds_["row"]
        == "numeric"
    )


def test_an_x_val_that_skipped_the_scaler_gets_a_warning_whose_advice_works():
    X, y = linear(200, 1)
    X, steps = 3 * X + 4, [("scale", StandardScaler()), ("npt", tiny(NPTRegressor, max_steps=1))]
    with pytest.warns(DataWarning, match="X_val looks unlike X.*transform_input"):
        Pipeline(steps, transform_input=None).fit(X[:150], y[:150], npt__X_val=X[150:], npt__y_val=y[150:])
    with sklearn.config_context(enable_metadata_routing=True), warnings.catch_warnings(action="error"):
        steps[1][1].set_fit_request(X_val=True, y_val=True)
        routed = Pipeline(steps, transform_input=["X_val"]).fit(
            X[:150], y[:150], X_val=X[150:], y_val=y[150:]
        )
    assert routed[-1]._model.table.rows.numbers[150:, :, 0].mean().abs() < 0.3


def test_an_x_val_of_one_hot_columns_gets_no_warning():
    for seed in range(6):
        X = np.eye(10)[np.random.default_rng(seed).integers(10, size=300)]
        assert tiny(NPTRegressor, max_steps=1).fit(X[:200], y, X_val=X[200:], y_val=y[:100]).n_steps_ == 1
