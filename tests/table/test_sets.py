import json
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from studies.children import customers
from support import answers, rmse, tiny

from npt_sklearn import DataWarning, NPTClassifier, NPTImputer, NPTRegressor, load, nest
from npt_sklearn._encoding.columns import RawColumn
from npt_sklearn._encoding.columns.aggregates import Aggregate, aggregate
from npt_sklearn._encoding.columns.children import Children
from npt_sklearn._encoding.columns.sets import Sets
from npt_sklearn._encoding.features import FeatureEncoder
from npt_sklearn._encoding.frames import as_frame

X, y = customers(np.arange(200) % 7)


def quick(cls=NPTRegressor, **params):
    return tiny(cls, **{"effort": 0.05} | params)


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, y)


def with_cells(change, table=X):
    cells = np.empty(len(table), dtype=object)
    for row, cell in enumerate(table["orders"]):
        cells[row] = change(cell)
    return table.assign(orders=cells)


@pytest.mark.slow
def test_it_learns_a_sum_that_no_aggregate_gives():
    (X, y), (X_test, y_test) = (customers(np.full(n, 8), seed) for n, seed in ((1500, 0), (400, 1)))
    model = tiny(NPTRegressor, effort=0.6, max_steps=60).fit(X, y)
    assert model.column_kinds_ == {"date": "date", "orders": "set"}
    assert model.score(X_test, y_test) > 0.85  # 0.6 from the aggregates alone
    contributions, base = model.explain(X_test)
    assert_allclose(base + contributions.sum(1), model.predict(X_test), atol=1e-6)
    assert np.corrcoef(contributions[:, 1], y_test)[0, 1] > 0.9


ARROW = pa.Table.from_pandas(X)
IN_NANOSECONDS = pa.struct(
    field.with_type(pa.timestamp("ns")) if field.name == "placed" else field
    for field in ARROW["orders"].type.value_type
)
FORMS = {
    "in another order": with_cells(lambda cell: [dict(reversed(child.items())) for child in cell[::-1]]),
    "None for no children": with_cells(lambda cell: cell or None),
    "tuples": with_cells(tuple),
    "frames": with_cells(pd.DataFrame),
    "frames of polars": with_cells(pl.DataFrame),
    "record arrays": with_cells(lambda cell: pd.DataFrame(cell).to_records(index=False) if cell else []),
    "as read_parquet gives them": ARROW.to_pandas(),
    "backed by Arrow": X.assign(orders=pd.arrays.ArrowExtensionArray(ARROW["orders"])),
    "an Arrow table": ARROW,
    "Arrow, in nanoseconds": ARROW.cast(pa.schema([ARROW.field(0), ("orders", pa.list_(IN_NANOSECONDS))])),
    "polars": pl.from_arrow(ARROW),
    "JSON records": json.loads(json.dumps(X.to_dict("records"), default=lambda date: f"{date:%Y-%m-%d}")),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.slow_variants
def test_every_form_gives_the_same_model_and_answers(model, form):
    assert_array_equal(model.predict(form), model.predict(X))
    assert_array_equal(model.predict(form[3:5]), model.predict(X[3:5]))
    assert_array_equal(quick().fit(form, y).predict(X), model.predict(X))


def test_a_row_alone_gets_its_answer_in_a_batch(model):
    for row in 0, 1, 6:
        assert_allclose(model.predict(X[row : row + 1]), model.predict(X)[row], atol=1e-3)
        assert_allclose(model.predict(X.to_dict("records")[row : row + 1]), model.predict(X)[row], atol=1e-3)


def test_an_absent_field_is_a_gap_and_a_new_one_is_ignored(model):
    def changed(**cells):
        return with_cells(lambda cell: [child | cells for child in cell])

    absent = with_cells(lambda cell: [{"placed": child["placed"], "kind": child["kind"]} for child in cell])
    assert_array_equal(model.predict(changed(colour="red")), model.predict(X))
    with pytest.warns(DataWarning, match="'orders' has no child with 'amount'"):
        without = model.predict(absent)
        assert_array_equal(without, model.predict(changed(amount=None)))
    assert rmse(without, model.predict(X)) > 0.1


def test_a_cell_that_is_no_set_is_refused_unless_fit_met_such_cells(model):
    printed = X.assign(orders=[*X["orders"][:-1], "[{'amount': 3}]"])
    with pytest.raises(ValueError, match="'orders' held sets in fit, but now has .*amount"):
        model.predict(printed)
    with pytest.warns(DataWarning, match=r"'orders' \(read as sets\) has 1 cell.*amount.*count as empty"):
        assert quick().fit(printed, y).predict(printed).shape == (200,)


def test_a_set_within_a_child_is_left_out_with_a_warning(model):
    deep = with_cells(lambda cell: [child | {"items": [{"sku": 1}] * len(cell)} for child in cell])
    with pytest.warns(DataWarning, match="sets or records within its children, in 'items'"):
        assert_array_equal(quick().fit(deep, y).predict(deep), model.predict(X))


def ages(table, **params):
    encoder = FeatureEncoder.fit(table, params, time_position=params.get("time"))
    children = encoder.columns[0].children(RawColumn("visits", table["visits"], table=table))
    return children.numbers[0].tolist()


def test_a_childs_age_is_taken_at_the_parents_time():
    day = pd.Timestamp("2020-01-10")
    table = pd.DataFrame({"visits": [[{"on": "2020-01-07"}, {"on": "2020-01-02"}], [{"on": "2020-01-09"}]]})
    assert ages(table) == [5, 0, 0]
    assert ages(table.assign(today=day)) == [8, 3, 1]
    two = table.assign(today=day, due=[day, day + pd.Timedelta(days=10)])
    assert ages(two) == [5, 0, 0] and ages(two, time=2) == [8, 3, 11]
    with pytest.warns(DataWarning, match="'due' is in monotonic_cst"):
        assert ages(two, time=2, monotonic_cst={"due": 1}) == [5, 0, 0]


def test_time_feature_names_that_time_under_a_random_split():
    model = quick(time_feature="date").fit(X.assign(born=X["date"][::-1].to_numpy()), y)
    assert model._model.encoder.features.columns[1].clock[0] == 0


def test_the_aggregates_are_those_of_a_group_by():
    rng = np.random.default_rng(0)
    counts = rng.integers(6, size=40)
    values = np.where(rng.random(counts.sum()) < 0.2, np.nan, rng.normal(size=counts.sum()))
    children = Children(counts, values[None], rng.integers(1, 4, (counts.sum(), 1)))
    flat = pd.DataFrame({"x": values, "level": children.levels[:, 0]}, children.parents)
    each, second = flat.groupby(level=0), flat[flat["level"] == 2].groupby(level=0)
    expected = {
        Aggregate("count"): (each.size(), 0),
        Aggregate("sum", 0): (each["x"].sum(), 0),
        Aggregate("std", 0): (each["x"].std(ddof=0), np.nan),
        Aggregate("min", 0): (each["x"].min(), np.nan),
        Aggregate("latest", 0, n_latest=3): (each["x"].agg(lambda x: x.dropna()[-3:].mean()), np.nan),
        Aggregate("distinct", field=0): (each["level"].nunique(), 0),
        Aggregate("share", -1, 0, 2): (second.size() / each.size(), 0),
        Aggregate("max", 0, 0, 2): (second["x"].max(), np.nan),
        Aggregate("mean", 0, 0, 2): (second["x"].mean(), np.nan),
    }
    for found, (truth, empty) in zip(aggregate(children, list(expected)), expected.values(), strict=True):
        assert_allclose(found, truth.reindex(range(40)).fillna(empty))


def tagged(n_rows, seed, n_tags=20):
    has = np.random.default_rng(seed).random((n_rows, n_tags)) < 4 / n_tags
    return [np.flatnonzero(row).tolist() for row in has], has @ np.random.default_rng(9).normal(size=n_tags)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "spell",
    [
        lambda tags: {f"t{i}" for i in tags},
        lambda tags: [7 * i for i in tags],
        lambda tags: "|".join(f"tag{i}" for i in tags),
        lambda tags: " ".join(f"E{i}" for i in tags),
        lambda tags: " ".join(str(99 + i) for i in tags[::-1]),
    ],
    ids=["sets", "integers", "bars", "spaces", "digits"],
)
@pytest.mark.slow_variants
def test_tags_are_learnt_however_they_are_written(spell):
    (tags, y), (test_tags, y_test) = tagged(500, 0), tagged(200, 1)
    model = quick(max_steps=40).fit(pd.DataFrame({"tags": list(map(spell, tags))}), y)
    assert model.column_kinds_ == {"tags": "set"}
    assert model.score(pd.DataFrame({"tags": list(map(spell, test_tags))}), y_test) > 0.9


@pytest.mark.slow
def test_tags_that_could_all_be_numbers_stay_numbers_with_advice_that_works():
    tags, y = tagged(500, 0)
    table = pd.DataFrame({"tags": [" ".join(str(101 + i) for i in own) for own in tags]})
    with pytest.warns(DataWarning, match="name it in text_features"):
        assert quick().fit(table, y).column_kinds_ == {"tags": "numeric"}
    assert (
        quick(max_steps=40, text_features=["tags"]).fit(table[:400], y[:400]).score(table[400:], y[400:])
        > 0.8
    )


def test_amounts_dates_codes_and_keys_are_no_tags():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "amount": [f"{n:,}".replace(",", " ") for n in rng.integers(10**8, size=300)],
            "took": [f"{h}h {m}m" for h, m in rng.integers(1, 20, (300, 2))],
            "seat": [f"R{r} S{s}" for r, s in rng.integers(1, 20, (300, 2))],
            "route": [f"S{a},S{b}" for a, b in rng.integers(1, 12, (300, 2))],
            "key": [("a", int(n)) for n in rng.integers(5, size=300)],
            "point": rng.normal(size=(300, 2)).tolist(),
        }
    )
    with warnings.catch_warnings(action="error"):
        kinds = FeatureEncoder.fit(table, labels=rng.normal(size=(300, 1))).kinds
    assert list(kinds.values()) == ["numeric", "date", *["categorical"] * 3, "vector"]


@pytest.mark.parametrize("spell", [int, "P{}".format])
@pytest.mark.slow_variants
def test_the_ids_of_children_have_effects_of_their_own(spell):
    effects = np.random.default_rng(9).normal(size=300)
    products = np.random.default_rng(0).integers(300, size=(1800, 3))
    table = pd.DataFrame({"lines": [[{"product": spell(p)} for p in own] for own in products]})
    y = effects[products].sum(1)
    assert quick(max_steps=60).fit(table[:1500], y[:1500]).score(table[1500:], y[1500:]) > 0.7


@pytest.mark.slow_variants
def test_ragged_numbers_in_two_columns_serve_a_classifier_of_either_architecture(architecture):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: [rng.normal(size=n) for n in rng.integers(1, 9, 400)] for name in "ab"})
    y = table["a"].map(max) > table["b"].map(max)
    model = quick(NPTClassifier, architecture=architecture, max_steps=60).fit(table[:300], y[:300])
    assert model.score(table[300:], y[300:]) > 0.75


@pytest.mark.parametrize("attends", [False, True])
@pytest.mark.slow_variants
def test_it_is_saved_and_pickled_without_its_children(attends, tmp_path, monkeypatch):
    monkeypatch.setattr("npt_sklearn._plan.ATTENDING_EFFORT", 0 if attends else 1)
    model = quick().fit(X, y)
    assert (model._model.encoder.pooling.networks[0].between is not None) == attends
    model.save(tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.predict(FORMS["in another order"]), model.predict(X), atol=1e-4)
    assert_allclose(model.predict(X[5:7]), model.predict(X)[5:7], atol=1e-3)
    quick().fit(with_cells(lambda cell: cell * 50), y).save(tmp_path / "more")
    assert (tmp_path / "more").stat().st_size < 1.3 * (tmp_path / "model").stat().st_size


@pytest.mark.slow
def test_it_works_with_the_rest_of_the_estimator(model):
    groups, weights = np.arange(200) // 4, 1 + np.arange(200) % 3
    scores = cross_val_score(
        make_pipeline(quick()), X, y, groups=groups, cv=GroupKFold(2), error_score="raise"
    )
    assert np.isfinite(scores).all()
    timed = quick(validation_split="last", time_feature="date", loss="poisson", warm_start=True)
    timed.fit(X[:150], y[:150], weights[:150], groups=groups[:150], X_unlabeled=X[150:])
    assert np.isfinite(timed.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:]).predict(X)).all()
    assert (model.with_context(X, y + 100).predict(X) - model.predict(X)).mean() > 10
    assert np.isfinite(answers(quick(p_target=1).fit(X, y), X)).all()
    assert np.isfinite(quick().fit(X[:3], y[:3]).predict(X)).all()
    assert_allclose(
        quick().fit(pd.concat([X[1:7], X[1:7]]), [*y[1:7]] * 2).predict(X),
        quick().fit(X[1:7], y[1:7]).predict(X),
        atol=1e-3,
    )


def test_no_row_is_pooled_with_its_own_label_or_a_held_out_one():
    noise = np.random.default_rng(0).normal(size=200)
    model = tiny(NPTRegressor, effort=0.5, max_steps=1).fit(X, noise)._model
    stored = model.table.rows.numbers[:, model.encoder.pooling.places[0], 0]
    assert abs(np.corrcoef(stored, noise)[0, 1]) < 0.25
    first, second = (
        quick(validation_split="last", time_feature=None).fit(X, target)._model.table.rows.numbers
        for target in (y, np.r_[y[:185], y[185:][::-1]])
    )
    assert_allclose(first, second, atol=1e-6)


def test_the_imputer_leaves_it_as_it_is():
    gappy = X.assign(orders=[None, *X["orders"][1:]], size=np.where(np.arange(200) % 9, 1.5 * y, np.nan))
    imputer = tiny(NPTImputer)
    filled = imputer.fit_transform(gappy)
    assert imputer.column_kinds_["orders"] == "set" and filled["size"].notna().all()
    assert filled["orders"].tolist() == gappy["orders"].tolist()


@pytest.mark.parametrize(
    ("child", "stray"),
    [(lambda k: {"id": 2**60 + k}, {"id": None}), (lambda k: (k / 2, "ab"[k % 2]), None), ("t{}".format, {})],
    ids=["long IDs", "tuples", "tags"],
)
@pytest.mark.slow_variants
def test_a_stray_child_changes_no_other_rows_answer(child, stray):
    tags, y = tagged(100, 0)
    cells = [list(map(child, own)) for own in tags]
    model = quick().fit(pd.DataFrame({"set": cells}), y)
    alone, beside = (model.predict(pd.DataFrame({"set": each})) for each in (cells, [*cells, [stray]]))
    assert_allclose(beside[:-1], alone, atol=1e-3)


def test_sets_that_are_all_empty_and_a_lone_row_can_be_fitted():
    assert quick().fit(with_cells(lambda cell: []), y).column_kinds_["orders"] == "set"
    assert quick().fit(X[3:4], y[3:4]).predict(X[:2]).tolist() == [y[3]] * 2


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda n: [{"price": n}], "records within its children, in 'extra'"),
        ("0{}/04/2020".format, "'extra'.*two ways"),
    ],
)
@pytest.mark.slow_variants
def test_a_field_that_is_not_read_gets_a_warning(value, message):
    with pytest.warns(DataWarning, match=message):
        quick().fit(with_cells(lambda cell: [c | {"extra": value(1 + i)} for i, c in enumerate(cell)]), y)


def test_a_child_without_a_date_is_never_the_latest():
    dates = pd.to_datetime(["2024-03-01", None, "2024-01-01"])
    orders = [{"amount": amount, "placed": date} for amount, date in zip([3.5, 9.5, 1.5], dates, strict=True)]
    raw = RawColumn("orders", pd.Series([orders]))
    assert aggregate(Sets.detect(raw).children(raw), [Aggregate("latest", 0)]).item() == 3.5


def test_children_are_ordered_by_the_date_that_they_usually_have():
    orders = [{"amount": day + 0.5, "placed": pd.Timestamp(2024, 1, day)} for day in range(1, 21)]
    for order in orders[:2]:
        order["cancelled"] = order["placed"]
    raw = RawColumn("orders", pd.Series([orders]))
    assert aggregate(Sets.detect(raw).children(raw), [Aggregate("latest", 0)]).item() == 20.5


@pytest.mark.parametrize("form", ["nest", "polars", "Arrow", "frames"])
def test_a_childs_categories_stay_categories(form):
    parents = pd.DataFrame({"id": np.arange(40)})
    codes = pd.DataFrame({"id": np.arange(80) // 2, "code": (10 + np.arange(80) % 7).astype(str)})
    codes = codes.astype({"code": "category"})
    if form == "frames":
        table = parents.assign(
            children=[each[["code"]].astype(int).astype("category") for _, each in codes.groupby("id")]
        )
    elif form == "nest":
        table = pickle.loads(pickle.dumps(nest(parents, codes, on="id")))[5:]
    else:
        table = nest(pl.from_pandas(parents), pl.from_pandas(codes), on="id")
    if form == "Arrow":
        pytest.importorskip(
            "pyarrow", "21", reason="an older pyarrow cannot convert the categories of polars"
        )
    sets = FeatureEncoder.fit(as_frame(table.to_arrow() if form == "Arrow" else table)).columns[1]
    assert sets.level_counts == [7] and not sets.n_child_numbers
