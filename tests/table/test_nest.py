import numpy as np
import pandas as pd
import polars as pl
import pytest

from npt_sklearn import nest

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
        (CHILDREN.astype({"till": str}), {"on": "till"}, "'till' holds values such as 1 in parents and '1'"),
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
