"""Columns that go missing, stick at one value or change their unit after `fit`, and dates that move on."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from support import tiny

from npt_sklearn import DataWarning, NPTClassifier, NPTImputer, NPTRegressor, load, nest
from npt_sklearn.inspection import row_corruption

pytestmark = pytest.mark.filterwarnings("error::npt_sklearn.DataWarning")


def applicants(n_rows, seed):
    rng = np.random.default_rng(seed)
    shop, good = rng.integers(80, size=n_rows), rng.random(n_rows) < 0.5
    X = pd.DataFrame(
        {
            "income": np.where(rng.random(n_rows) < 0.1, np.nan, rng.lognormal(5, 0.5, n_rows)),
            "assets": rng.lognormal(8, 2, n_rows),
            "debt": rng.exponential(900, n_rows) * (rng.random(n_rows) < 0.3),
            "balance": rng.normal(size=n_rows),
            "pressure": rng.normal(1013, 3, n_rows),
            "wait": pd.to_timedelta(rng.exponential(600, n_rows), "s"),
            "vector": list(rng.normal(size=(n_rows, 3))),
            "home": rng.choice(["owner", "rent", "other"], n_rows, p=[0.7, 0.2, 0.1]),
            "married": rng.random(n_rows) < 0.5,
            "born": pd.Timestamp("1990") + pd.to_timedelta(rng.integers(3000, size=n_rows), "D"),
            "shop": [f"S{i}" for i in shop],
            "note": [f"{'fine' if each else 'poor'} item {rng.integers(99)}" for each in good],
        }
    )
    rare = pd.DataFrame(rng.random((n_rows, 20)) < np.linspace(0.01, 0.1, 20)).add_prefix("rare")
    return X.join(rare.astype(int)), X["balance"].to_numpy() + 2 * np.sin(shop) + 2 * good


(X, y), (batch, y_batch) = applicants(600, 0), applicants(100, 1)
AMOUNTS = ["income", "assets", "debt", "balance", "pressure", "wait", "vector"]
COLUMNS = [*AMOUNTS, "home", "married", "born", "shop", "note"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("feeds") / "model"
    tiny(NPTRegressor, max_steps=1).fit(X, y).save(path)
    return load(path, "cpu")


def finding(call, *arguments):
    """The one line of the one warning."""
    with pytest.warns(DataWarning) as caught:
        call(*arguments)
    (warning,) = caught
    heading, line = str(warning.message).split("\n- ")
    assert heading.endswith("are not as in fit, so the answers may be wrong.")
    return line


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_that_goes_missing(model, name):
    before = X[name].isna().mean()
    expected = f"{name!r} has missing or unknown values in 100% of its cells, up from {before:.0%}"
    assert finding(model.predict, batch.assign(**{name: None})) == expected


def test_a_whole_batch_may_have_a_value_that_is_common_in_training(model):
    model.predict(batch.assign(home="other", married=True, debt=0, rare19=1))


@pytest.mark.parametrize("name", [name for name in COLUMNS if name not in ("home", "married")])
def test_a_column_that_sticks(model, name):
    stuck = batch.assign(**{name: [700.0 if name == "debt" else batch[name].dropna().iloc[0]] * len(batch)})
    assert re.match(f"'{name}' is stuck at .* in 100% of its filled cells", finding(model.predict, stuck))


def test_a_few_sound_cells_or_the_usual_gaps_do_not_hide_it(model):
    income, is_sound = batch["income"], batch.index < 3
    assert "missing or unknown" in finding(model.predict, batch.assign(income=income.where(is_sound)))
    assert "stuck at 150 " in finding(model.predict, batch.assign(income=income * 0 + 150))
    assert "stuck at 0 in 97%" in finding(model.predict, batch.assign(balance=batch["balance"] * is_sound))


@pytest.mark.parametrize("factor", [0.001, 0.01, 100, 1000])
@pytest.mark.parametrize("name", AMOUNTS)
def test_a_column_that_changes_its_unit(model, name, factor):
    line = finding(model.predict, batch.assign(**{name: batch[name] * factor}))
    assert re.match(f"'{name}' is mostly far .* Check its unit", line)


def test_dates_may_be_later_but_not_far_earlier(model):
    in_1970 = pd.to_datetime((batch["born"] - pd.Timestamp(0)).dt.total_seconds(), unit="ms")
    assert "'born' is mostly far outside" in finding(model.predict, batch.assign(born=in_1970))
    model.predict(batch.assign(born=pd.Timestamp("2030")))


def test_clean_batches_small_batches_and_our_own_calls_are_quiet(model):
    for seed in range(2, 12):
        model.predict(applicants(100, seed)[0])
    model.predict(batch[:99].assign(income=None, home="rent"))
    model.predict(batch[:1].assign(income=0.001))
    model.explain(batch[:3])
    narrow = tiny(NPTClassifier, max_steps=1).fit(
        X[AMOUNTS[:3]], y > 0, X_val=batch[AMOUNTS[:3]], y_val=y_batch > 0
    )
    assert len(narrow.feature_importances_) == 3


@pytest.mark.slow
def test_every_call_that_is_given_rows_warns_once(model):
    broken = batch.assign(income=None)
    for call in (
        model.embed,
        lambda rows: model.with_context(rows, y_batch, append=True),
        lambda rows: row_corruption(model, rows, y_batch, n_repeats=1),
        lambda rows: tiny(NPTRegressor, max_steps=1).fit(X, y, X_val=rows, y_val=y_batch),
        tiny(NPTImputer, max_steps=1).fit(X).transform,
    ):
        assert finding(call, broken).startswith("'income' has missing")


def test_the_sample_of_a_large_batch_does_not_follow_its_period(model):
    large = batch.sample(17_400, replace=True, random_state=0)
    for period in range(16, 19):
        model._source(large.assign(balance=large["balance"].mask(np.arange(len(large)) % period == 0, 1.0)))
    assert "'balance' is stuck" in finding(model._source, large.assign(balance=1.0))


def sales(days, n_shops=20):
    """A month and an index that change seldom, as the date does."""
    day, rng = np.repeat(days, n_shops), np.random.default_rng(0)
    dates = pd.Timestamp("2020") + pd.to_timedelta(day, "D")
    columns = {"date": dates, "month": dates.month, "index": 5 - day // 20, "x": rng.normal(size=len(day))}
    return pd.DataFrame(columns), 0.1 * day + columns["x"]


@pytest.mark.parametrize("split", ["last", "random"])
def test_one_days_batch_of_a_table_in_time_order_is_quiet_until_it_breaks(split):
    model = tiny(NPTRegressor, max_steps=1, validation_split=split).fit(*sales(np.arange(80)))
    for day in 30, 85:
        model.predict(today := sales([day], n_shops=150)[0])
    assert "'month' has missing" in finding(model.predict, today.assign(month=np.nan))
    assert "'index' is mostly far" in finding(model.predict, today.assign(index=0.01))
    assert "'x' is stuck" in finding(model.predict, today.assign(x=1.0))


def test_time_order_is_found_in_stored_rows_that_are_shuffled():
    X, y = sales(np.arange(80))
    order = np.random.default_rng(0).permutation(len(X))
    model = tiny(NPTRegressor, max_steps=1, validation_split="last").fit(X, y)
    model.with_context(X.iloc[order], y[order]).predict(sales([30], n_shops=150)[0])


def test_a_stretch_of_a_sorted_table_is_quiet():
    rng = np.random.default_rng(0)
    is_spam = np.arange(600) < 300
    X = pd.DataFrame({"money": rng.random(600) * is_spam, "x": rng.normal(size=600)})
    tiny(NPTClassifier, max_steps=1).fit(X[::2], is_spam[::2]).predict(X[1::2][-100:])


@pytest.mark.parametrize("as_number", [False, True])
def test_dates_that_outrun_a_trend(as_number):
    X, y = sales(np.arange(400), n_shops=1)
    X = X[["date", "x"]].assign(**{"date": np.arange(400.0)} if as_number else {})
    model = tiny(NPTRegressor, max_steps=1, validation_split="last", series_features=None)
    model.fit(X[:150], y[:150]).predict(X[150:250])
    for line in (
        finding(model.predict, X[150:]),
        finding(model.predict, X[-1:]),
        finding(lambda: model.with_context(X[150:], y[150:], append=True)),
    ):
        assert re.match("'date' has outrun the trend.*warm_start", line)
    with warnings.catch_warnings(action="error"):
        model.fit(X[:150], X["x"][:150]).predict(X[150:])  # no trend, so nothing to outrun


def test_junk_that_fit_has_met_gets_no_later_warning_unless_it_grows():
    years = np.random.default_rng(0).integers(1990, 2020, 900)
    table = pd.DataFrame({"year": np.where(np.arange(900) % 15, years.astype(str), "Brut")})
    with pytest.warns(DataWarning, match="such as 'Brut'"):
        model = tiny(NPTRegressor, max_steps=1).fit(table[:600], years[:600])
    with warnings.catch_warnings(action="error"):
        model.predict(table[600:])
    with pytest.warns(DataWarning, match="'year' held numbers, and 'Brut' is read as missing"):
        model.predict(table[600:].mask(table[600:] > "2010", "Brut"))


def with_children(children, size=2):
    owners = np.arange(len(children)) // size
    return nest(pd.DataFrame({"id": np.unique(owners)}), children.assign(id=owners), on="id").drop(
        columns="id"
    )


CHILDREN = applicants(300, 1)[0][COLUMNS]


@pytest.fixture(scope="module")
def parent_model():
    return pickle.loads(
        pickle.dumps(tiny(NPTRegressor, max_steps=1, effort=0.01).fit(with_children(X[COLUMNS]), y[::2]))
    )


@pytest.mark.parametrize(
    ("name", "change", "n_parents", "message"),
    [
        ("income", lambda cells: cells * 100, 20, "is mostly far"),
        ("wait", lambda cells: cells / 1000, 20, "is mostly far"),
        ("born", lambda cells: cells - pd.Timedelta(days=9000), 20, "is mostly far outside"),
        ("home", lambda cells: "new " + cells, 1, "has values that fit never met"),
        ("shop", lambda cells: "new " + cells, 20, "has values that fit never met"),
        ("balance", lambda cells: None, 100, "has missing or unknown values"),
        ("balance", lambda cells: 0.5, 100, "is stuck at 0.5"),
    ],
)
def test_a_childs_field_gets_the_warnings_of_a_column(parent_model, name, change, n_parents, message):
    broken = with_children(CHILDREN.assign(**{name: change(CHILDREN[name])}))[:n_parents]
    assert finding(parent_model.predict, broken).startswith(f"'children' has a field {name!r} that {message}")


def test_a_field_that_no_child_has_is_named_even_for_one_record(parent_model):
    renamed = with_children(CHILDREN.rename(columns={"assets": "Assets"}))
    assert "has no child with 'assets'" in finding(parent_model.predict, renamed[:1].to_dict("records"))
    assert "has no child with 'assets', 'balance'" in finding(parent_model.predict, [{"children": [1.5, 2]}])
    assert "has missing" in finding(parent_model.predict, [{"children": []}] * 100)


def test_sound_children_are_quiet_even_if_siblings_are_alike(parent_model):
    for n_parents in 1, 3, 12, 150:
        parent_model.predict(with_children(CHILDREN)[:n_parents])
    parent_model.predict(with_children(CHILDREN.assign(balance=0.5, income=None), size=150))
