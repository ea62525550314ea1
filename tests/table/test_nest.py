import numpy as np
import pandas as pd
import polars as pl
import pytest

from npt_sklearn import DataWarning, nest
from npt_sklearn._encoding import limits

pytestmark = pytest.mark.filterwarnings("error")

PARENTS = pd.DataFrame(
    {"shop": ["b", "a", "a", None, "c"], "till": [1, 1, 1, 1, 1], "day": [9, 2, 9, 9, 9]},
    index=[7, 7, 3, 1, 0],
)
CHILDREN = pd.DataFrame(
    {"shop": ["a", "b", "a", None, "a", "a"], "till": [1, 1, 1, 1, 2, 1], "at": [2, 3, 1, 1, 1, None]}
)


def times(nested):
    cells = nested["children"].to_list()
    assert all(list(child) == ["at"] for cell in cells for child in cell)
    return [[child["at"] if pd.notna(child["at"]) else None for child in cell] for cell in cells]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_each_parent_gets_its_children_in_the_parents_order(convert):
    parents, children = convert(PARENTS), convert(CHILDREN)
    nested = nest(parents, children, on=["shop", "till"])
    assert type(nested) is type(parents) and list(parents.columns) == ["shop", "till", "day"]
    assert times(nested) == [[3], [2, 1, None], [2, 1, None], [], []]
    assert times(nest(parents, children, on=["shop", "till"], before=("at", "day"))) == [
        [3],
        [1],
        [2, 1],
        [],
        [],
    ]
    assert times(nest(parents, children[:0], on=["shop", "till"], before=("at", "day"))) == [[]] * 5
    assert len(nest(parents[:0], children, on="shop")) == 0
    renamed = convert(CHILDREN.rename(columns={"shop": "store"}))
    assert times(nest(parents, renamed, left_on=["shop", "till"], right_on=["store", "till"])) == times(
        nested
    )


def test_the_index_and_the_other_columns_stay():
    pd.testing.assert_frame_equal(nest(PARENTS, CHILDREN, on="shop", name="x").drop(columns="x"), PARENTS)


def test_dates_as_text_are_compared_as_dates():
    parents = pd.DataFrame({"id": [1], "day": [pd.Timestamp("2021-02-01")]})
    children = pd.DataFrame({"id": 1.0, "at": ["12/31/2020", "01/31/2022", "02/01/2021"]})
    assert times(nest(parents, children, on="id", before=("at", "day"))) == [["12/31/2020"]]


def test_numbers_are_compared_as_they_are():
    parents = pd.DataFrame({"id": [1] * 30, "day": [20240101] * 29 + [99999999]})
    children = pd.DataFrame({"id": 1, "at": [0, 20230101, 20250101]})
    found = times(nest(parents, children, on=parents.columns[:1], before=("at", "day")))
    assert found[-2:] == [[0, 20230101], [0, 20230101, 20250101]]


def test_long_keys_are_not_rounded():
    keys = 2**60 + np.arange(2)
    children = pd.DataFrame({"id": pd.array([keys[1], None], dtype="Int64"), "at": [5, 6]})
    assert times(nest(pd.DataFrame({"id": keys}), children, on="id")) == [[], [5]]


@pytest.mark.parametrize(
    ("children", "options", "message"),
    [
        (CHILDREN, {}, "either in on, or in both left_on and right_on"),
        (CHILDREN, {"on": "shop", "left_on": "shop", "right_on": "shop"}, "either in on"),
        (CHILDREN, {"left_on": "shop"}, "either in on"),
        (CHILDREN, {"left_on": "shop", "right_on": ["shop", "till"]}, "equally many"),
        (CHILDREN.assign(till=2.0**60), {"on": "till"}, "lost their last digits"),
        (CHILDREN, {"on": "day"}, "children must have one column 'day'"),
        (CHILDREN, {"on": "shop", "name": "day"}, "already has a column 'day'"),
        (CHILDREN, {"on": "shop", "before": "at"}, "before must be a pair"),
        (CHILDREN, {"on": "till", "before": ("shop", "day")}, "'shop' cannot be named in before"),
        (CHILDREN.assign(at=pd.Timestamp("2020")), {"on": "shop", "before": ("at", "day")}, "dates.*numbers"),
        (pl.from_pandas(CHILDREN), {"on": "shop"}, "two DataFrames of pandas, or two of polars"),
    ],
)
def test_what_cannot_be_meant_is_refused(children, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nest(PARENTS, children, **options)


def test_a_blank_key_matches_nothing():
    parents, children = pd.DataFrame({"id": ["", " ", "a"]}), pd.DataFrame({"id": ["", " ", "a"], "at": 1})
    assert times(nest(parents, children, on="id")) == [[], [], [1]]


def counts(own, theirs):
    parents, children = (pd.DataFrame({"id": pd.Series(keys, dtype=object)}) for keys in (own, theirs))
    return nest(parents, children.assign(at=1), on="id")["children"].map(len).tolist()


def test_keys_match_as_ids_do():
    assert counts([7, "Ann Lee", "8", 8], [7, "7", " 007", 7.0, "ann  lee", 8, "8.0"]) == [4, 1, 2, 2]
    assert counts(["NA", "None", "-", None], ["NA", "NA", "None", "-", None]) == [2, 1, 1, 0]
    assert counts(["ab", "AB", "7", "07"], ["ab", "ab", "AB", 7, "07", "07"]) == [2, 1, 1, 2]
    hours = pd.date_range("2024-10-26 23:00", periods=4, freq="h", tz="UTC")  # the clocks go back
    assert counts(hours, hours.tz_convert("Europe/Berlin")) == [1, 1, 1, 1]


def test_many_children_without_a_parent_get_a_warning():
    with pytest.warns(DataWarning, match="20 of the 40 children match no parent in 'id', such as 'C0'"):
        counts(range(20), [*range(20), *map("C{}".format, range(20))])
    with pytest.warns(DataWarning, match="2 of the 2 children"):
        counts([1, 2], ["one", "two"])
    assert sum(counts(range(200), range(215))) == 200


def kept(theirs, own, convert=pd.DataFrame):
    """The positions of the children that one parent keeps."""
    parents, children = pd.DataFrame({"id": 1, "day": own}), pd.DataFrame({"id": 1, "at": theirs})
    nested = nest(convert(parents), convert(children.reset_index()), on="id", before=("at", "day"))
    return [child["index"] for child in nested["children"].to_list()[0]]


DAYS = pd.to_datetime(["2025-02-14", "2025-05-31", "2025-06-14", "2025-06-15", "2025-06-16"])
NINE = pd.to_datetime(["2025-06-15 09:00"])


@pytest.mark.parametrize(
    ("theirs", "n_kept"),
    [
        (DAYS, 3),
        (DAYS.date, 3),
        (DAYS.strftime("%d/%m/%Y"), 3),
        (DAYS.strftime("%Y%m%d").astype(int), 3),
        (DAYS + pd.to_timedelta([1, 0, 0, 0, 0], "h"), 4),
        (DAYS.to_period("M"), 2),
        (DAYS.to_period("M").to_timestamp(), 2),
        (pd.to_datetime(["2025-06-01"]), 1),
        (DAYS.strftime("%Y-%m"), 2),
        (DAYS.strftime("%b %Y"), 2),
        (DAYS.to_period("Q").strftime("%Y Q%q"), 1),
        (DAYS.to_period("Y"), 0),
    ],
)
def test_a_childs_day_or_month_lasts_until_its_end(theirs, n_kept):
    assert kept(theirs, NINE) == list(range(n_kept))


def test_a_day_ends_at_its_own_zones_midnight():
    days = pd.date_range("2025-03-29", periods=3, tz="Europe/Berlin")  # the second has 23 hours
    assert kept(days, days[2:].tz_convert("UTC")) == [0, 1]
    assert kept(days, days[2:] - pd.Timedelta(seconds=1)) == [0]


def test_dates_in_digits_are_converted_from_their_units_or_refused():
    seconds, now = (each.as_unit("s").asi8 for each in (DAYS + pd.Timedelta(hours=10), NINE))
    for theirs, own in (seconds, 1000 * now), (1000 * seconds, now), (seconds, [20250615]):
        assert kept(theirs, own) == [0, 1, 2]
    with pytest.raises(ValueError, match="'at', which holds numbers, with 'day', which holds dates"):
        kept([202505, 202507], [20250615])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_integers_with_a_gap_are_compared_exactly(convert):
    for start in 0, 2**60:
        theirs, own = (
            pd.array([start, None, start + 1, start + 2], "Int64"),
            pd.array([start + 2, None], "Int64"),
        )
        assert kept(theirs, own, convert) == [0, 2]


def test_more_pairs_than_memory_holds_are_refused_before_they_are_listed(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda device: 1e9)
    days = pd.DataFrame({"id": 1, "day": range(12_000)})
    with pytest.raises(ValueError, match="71,994,000 children would take .* limit is the 1.0 GB"):
        nest(days, days, on="id", before=("day", "day"))
    assert not nest(days, days.add([0, 12_000]), on="id", before=("day", "day"))["children"].any()
