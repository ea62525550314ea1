"""Nothing that is dated after the parent's time is read, in `fit` or later."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import tiny

from npt_sklearn import DataWarning, NPTImputer, NPTRegressor, nest
from npt_sklearn._encoding.columns import RawColumn
from npt_sklearn._encoding.features import FeatureEncoder

pytestmark = pytest.mark.filterwarnings("error::npt_sklearn.DataWarning")
rng = np.random.default_rng(0)
PARENTS = pd.DataFrame({"id": range(120), "day": pd.date_range("2024", periods=120)})
OWNERS = np.repeat(np.arange(120), 6)
NOW = PARENTS["day"][OWNERS].to_numpy()
BEGAN = NOW + pd.to_timedelta(rng.integers(-60, 20, 720), "D")
EXPORTED = pd.DataFrame(
    {
        "id": OWNERS,
        "began": BEGAN,
        "ended": BEGAN + pd.to_timedelta(rng.integers(40, size=720), "D"),
        "fee": rng.gamma(3, 5, 720),
        "kind": np.where(BEGAN > NOW, "refund", rng.choice(["basic", "plus"], 720)),
    }
)
KNOWN = EXPORTED.assign(ended=EXPORTED["ended"].where(EXPORTED["ended"] <= NOW))[BEGAN <= NOW]
y = np.bincount(OWNERS, EXPORTED["fee"])


def nested(children):
    return nest(PARENTS, children, on="id", name="contracts").drop(columns="id")


def quick(cls=NPTRegressor, **params):
    return tiny(cls, **{"effort": 0.05, "max_steps": 3, "validation_split": "random"} | params)


@pytest.mark.parametrize("write", [pd.Series, lambda dates: dates.dt.strftime("%d/%m/%Y").astype("category")])
def test_a_later_export_gives_the_model_and_the_answers_of_the_day_itself(write):
    late, live = (nested(each.assign(began=write(each["began"]))) for each in (EXPORTED, KNOWN))
    model = quick(time_feature="day").fit(live, y)
    expected = model.predict(live)
    assert_array_equal(quick(time_feature="day").fit(late, y).predict(live), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(late), expected)
    assert_array_equal(model.predict(late[:2].to_dict("records")), model.predict(live[:2]))
    assert_array_equal(*(model.with_context(each, y).predict(live) for each in (late, live)))


def test_the_imputer_keeps_the_rule_too():
    late, live = (
        nested(each).assign(spent=np.where(np.arange(120) % 5, y, np.nan)) for each in (EXPORTED, KNOWN)
    )
    assert_array_equal(
        *(quick(NPTImputer, time_feature="day").fit_transform(X)["spent"] for X in (late, live))
    )


def read(table, **params):
    """How many children are read, and how many of their ages lie in the future."""
    sets = FeatureEncoder.fit(table, {"time_feature": "day"} | params, time_position=0).columns[1]
    children = sets.children(RawColumn.at(table, 1))
    widths = [column.n_numbers for _, column in sets.fields]
    return children.counts.sum(), (children.numbers[[0, widths[0]]] < 0).sum(1).tolist()


def test_fields_that_are_known_ahead_are_never_cut():
    table, began, ends_later = nested(EXPORTED), BEGAN <= NOW, EXPORTED["ended"] > NOW
    assert (BEGAN == NOW).any() and read(table) == (began.sum(), [0, 0])
    assert read(table, known_ahead=["ended"]) == (began.sum(), [0, (began & ends_later).sum()])
    for names in ["began", "ended"], ["contracts"]:
        assert read(table, known_ahead=names) == (720, [(~began).sum(), ends_later.sum()])
    with pytest.raises(ValueError, match="known_ahead has 'due'.*'began', 'ended'"):
        read(table, known_ahead=["due"])


def test_a_date_without_a_zone_is_compared_with_the_other_ones_clock():
    table = nested(EXPORTED)
    for zone in "Asia/Tokyo", "America/Lima":
        assert read(table.assign(day=table["day"].dt.tz_localize(zone)))[0] == len(KNOWN)


@pytest.mark.parametrize("split", ["random", "last"])
def test_a_time_that_was_only_inferred_gets_a_warning_of_what_it_cut(split):
    message = f"{720 - len(KNOWN)} of the 720 children in 'contracts'.*'day'.*time_feature.*known_ahead"
    with pytest.warns(DataWarning, match=message):
        model = quick(validation_split=split).fit(nested(EXPORTED), y)
    assert_array_equal(model.predict(nested(EXPORTED)), model.predict(nested(KNOWN)))


def test_a_sign_up_is_refused_as_the_time_with_advice_that_works():
    table = nested(EXPORTED).assign(day=PARENTS["day"] - pd.Timedelta(days=55))
    with pytest.raises(ValueError, match=r"taken for their row's time.*known_ahead=\['began', 'ended'\]"):
        quick().fit(table, y)
    assert len(quick(known_ahead=["began", "ended"]).fit(table, y).predict(table)) == 120


def test_a_parent_with_two_dates_is_asked_for_its_time():
    table = nested(KNOWN).assign(born=pd.date_range("1980", periods=120, freq="90D"))
    with pytest.warns(DataWarning, match="several dates, 'day', 'born'.*time_feature"):
        quick().fit(table, y)
    quick(time_feature="day").fit(table, y)


def test_a_monotone_time_cannot_cut_and_so_refuses_later_children():
    with pytest.raises(ValueError, match="'day' is in monotonic_cst.*dated after it"):
        quick(monotonic_cst={"day": 1}).fit(nested(EXPORTED), y)
