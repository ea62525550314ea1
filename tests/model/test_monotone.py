import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import answers, coverage, linear, rmse, shops, tiny

from npt_sklearn import NPTClassifier, NPTRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::npt_sklearn.DataWarning")

START = pd.Timestamp("2020")
CONSTRAINTS = {"a": 1, "count": -1, "day": 1}
SWEEPS = {
    "a": np.r_[-1e12, -50, np.linspace(-3, 3, 25), 50, 1e12],
    "count": np.r_[-(10**9), 0:80:3, 10**9],
    "day": START + pd.to_timedelta(np.r_[-30_000, 0:14, 14:600:41, 30_000], "D"),
}


def hostile(n_rows, seed):
    """Every constrained column has an effect that rises and falls, beside an ID, a text and a set."""
    (X, y), rng = shops(n_rows, 60, seed), np.random.default_rng(seed + 9)
    day, count, big = np.arange(n_rows), rng.integers(80, size=n_rows), rng.random(n_rows) < 0.5
    orders = [
        [
            {"on": START + pd.Timedelta(days=int(d - age)), "amount": age}
            for age in rng.integers(60, size=d % 4)
        ]
        for d in day
    ]
    X = X.assign(count=count, day=START + pd.to_timedelta(day, "D"), orders=orders)
    X["note"] = [f"{'big' if each else 'small'} lot" for each in big]
    of_count = np.random.default_rng(1).normal(size=80)[count]
    return X, y + 3 * np.sin(3 * X["a"].to_numpy()) + 2 * of_count + 2 * (day % 7 == 0) + day / 50 + 3 * big


def assert_monotone(predict, rows):
    """Each row is swept through each column, all in one call. The sweeps include the row as it is."""
    for name, direction in CONSTRAINTS.items():
        values = np.sort(np.r_[np.asarray(SWEEPS[name]), rows[name].to_numpy()])
        swept = rows.iloc[np.repeat(np.arange(len(rows)), len(values))].assign(
            **{name: np.tile(values, len(rows))}
        )
        found = predict(swept).reshape(len(rows), len(values), -1)
        steps = direction * np.diff(found, axis=1)
        assert steps.min() > -1e-4 * found.std(), name
        assert steps.max() > 0, name


TASKS = {
    "classes": (NPTClassifier, {}, lambda y: y > np.median(y)),
    "squared_error": (NPTRegressor, {}, np.asarray),
    "a trend": (NPTRegressor, {"validation_split": "last", "time_feature": "day"}, np.asarray),
    "a trend against it": (NPTRegressor, {"validation_split": "last"}, lambda y: y - np.arange(len(y)) / 10),
    "absolute_error": (NPTRegressor, {"loss": "absolute_error"}, np.asarray),
    "poisson": (NPTRegressor, {"loss": "poisson"}, lambda y: np.exp(y / 5).round()),
    "gamma": (NPTRegressor, {"loss": "gamma"}, lambda y: np.exp(y / 5)),
    "tweedie": (NPTRegressor, {"loss": "tweedie"}, lambda y: y.clip(0)),
}


@pytest.mark.parametrize(("cls", "params", "target"), TASKS.values(), ids=TASKS)
@pytest.mark.slow_variants
def test_no_row_ever_moves_against_a_constraint(cls, params, target, tmp_path, monkeypatch):
    monkeypatch.setattr("npt_sklearn._model.read_out.MIN_SHARE", 0)
    (X, y), (later, later_y) = hostile(500, 0), hostile(100, 1)
    rows = pd.concat([X.sample(3, random_state=0), later.sample(3, random_state=0)])
    model = tiny(cls, monotonic_cst=CONSTRAINTS, text_features=["note"], max_context=128, **params)
    model.set_params(max_steps=30, effort=0.1, warm_start=True).fit(X, target(y)).save(tmp_path / "model")
    assert {model.column_kinds_[name] for name in ("a", "count")} == {"numeric"}
    ridge, constraints = model._model.statistics.coefficients, model._model.encoder.schema.constraints
    assert model._model.read_out.share and not any(ridge[1 + position].any() for position, _ in constraints)

    def check(model):
        assert_monotone(lambda X: answers(model, X).reshape(len(X), -1)[:, -1], rows)

    check(model)
    if cls is NPTRegressor:
        assert_monotone(lambda X: model.predict(X, quantiles=[0.05, 0.5, 0.95]), rows)
    check(load(tmp_path / "model").with_context(later, target(later_y), append=True))
    check(model.set_params(max_steps=5).fit(later, target(later_y)))


def test_it_holds_in_a_call_that_is_large_enough_for_label_spreading():
    X, y = linear(80, 1)
    model = tiny(NPTClassifier, monotonic_cst={"a": 1}).fit(X, np.sin(3 * X["a"]) + y / 4 > 0)
    rows = linear(100, 0, seed=1)[0]
    found = model.predict_proba(pd.concat([rows.assign(a=a) for a in np.linspace(-2, 2, 5)]))
    steps = np.diff(found[:, 1].reshape(5, -1), axis=0)
    assert steps.min() > -1e-6 and steps.mean() > 0.01
    assert model._model.spreading_guard is None


SHAPES = {
    "bends": (lambda X: np.exp(X["a"].clip(upper=2)) + X["c"], [1, 0, 0]),
    "levels off": (lambda X: 2 * np.tanh(3 * X["a"]) - X["b"].clip(upper=0), [1, -1, 0]),
    "differs with a free column": (lambda X: 2 * X["a"] * (X["c"] > 0) + np.sin(2 * X["b"]), [1, 0, 0]),
    "differs with a constrained one": (lambda X: 2 * np.minimum(X["a"], -X["b"]), [1, -1, 0]),
    "all are constrained": (lambda X: 2 * np.maximum(X["a"], X["b"]) - X["c"], [1, 1, -1]),
}


@pytest.mark.parametrize(("signal", "directions"), SHAPES.values(), ids=SHAPES)
@pytest.mark.slow_variants
def test_a_constrained_effect_takes_any_monotone_shape(signal, directions):
    X, X_test = (linear(1000, 0, seed)[0][["a", "b", "c"]] for seed in (0, 1))
    y, y_test = signal(X) + 0.1 * np.random.default_rng(2).normal(size=1000), signal(X_test)
    model = tiny(NPTRegressor, monotonic_cst=directions, max_steps=200).fit(X, y)
    assert rmse(model.predict(X_test), y_test) < 0.2 * y_test.std()  # an additive model leaves over 0.3


@pytest.mark.slow
def test_it_still_attends_explains_and_covers():
    (X, y), (X_test, y_test) = linear(600, 0.5), linear(400, 0.5, seed=1)
    model = tiny(NPTRegressor, monotonic_cst={"a": 1}, max_steps=100).fit(X, y)
    assert 0.8 < coverage(model, X_test, y_test) < 0.98
    assert np.corrcoef(model.explain(X_test)[0][:, 0], X_test["a"])[0, 1] > 0.98
    nearest = model.neighbors(X_test, 1)[1][:, 0]
    assert np.corrcoef(X["b"].to_numpy()[nearest], X_test["b"])[0, 1] > 0.5
    assert (model.with_context(X, y + 2).predict(X_test) - model.predict(X_test)).mean() > 0.5


@pytest.mark.slow
def test_a_gap_gets_an_effect_of_its_own():
    X, y = linear(600, 0.1)
    gaps = np.arange(600) % 5 == 0
    model = tiny(NPTRegressor, monotonic_cst={"a": 1}, max_steps=100)
    model.fit(X.assign(a=X["a"].mask(gaps)), np.where(gaps, y - 2 * X["a"] + 3, y))
    assert_allclose((model.predict(X.assign(a=np.nan)) - model.predict(X.assign(a=0.0))).mean(), 3, atol=0.7)


def test_zeros_change_nothing():
    X, y = linear(100, 1)
    assert_array_equal(*(tiny(NPTRegressor, monotonic_cst=c).fit(X, y).predict(X) for c in (None, [0] * 5)))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            {"monotonic_cst": {"shop": 1}},
            "constrains 'shop', which is not read as numbers or dates: it has 'S",
        ),
        ({"monotonic_cst": {"a": 1}, "categorical_features": ["a"]}, "leave it out of categorical_features"),
        ({"monotonic_cst": {"income": 1}}, "monotonic_cst has 'income'.*'a', 'b'"),
        ({"monotonic_cst": [1, 0]}, "2 entries, and X has 4 columns"),
        ({"monotonic_cst": {"a": 2}}, "monotonic_cst must be 1, -1 or 0"),
        ({"monotonic_cst": pd.Series({"b": 1, "a": 0, "c": 0, "shop": 0})}, "or a dict of those by name"),
        ({"monotonic_cst": {"a": 1}, "architecture": "paper"}, "needs architecture='compact'"),
    ],
)
def test_what_cannot_be_constrained_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        tiny(NPTRegressor, **params).fit(*shops(100, 5))


def test_three_classes_and_a_change_in_a_warm_start_are_refused():
    X, y = linear(100, 1)
    with pytest.raises(ValueError, match="needs two classes, and y has 3"):
        tiny(NPTClassifier, monotonic_cst={"a": 1}).fit(X, np.digitize(y, [-1, 1]))
    with pytest.raises(ValueError, match="monotonic_cst cannot change"):
        tiny(NPTRegressor, warm_start=True).fit(X, y).set_params(monotonic_cst={"a": 1}).fit(X, y)


@pytest.mark.slow
def test_a_strong_monotone_effect_does_not_blur_the_effects_of_ids():
    rng = np.random.default_rng(0)
    agents, size = rng.integers(80, size=1000), rng.random(1000)
    table = pd.DataFrame({"agent": [f"A{each}" for each in agents], "size": size})
    rents = 20 * size + rng.normal(0, 1.5, 80)[agents] + rng.normal(0, 0.3, 1000)
    model = tiny(NPTRegressor, monotonic_cst={"size": 1}, max_steps=150).fit(table[:800], rents[:800])
    for each in model, model.with_context(table[:800], rents[:800]):
        assert np.std(each.predict(table[800:]) - rents[800:]) < 0.9  # blurred, it is 1.1
