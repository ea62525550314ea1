"""A cell is its numbers and its pattern, and anything with a plain order can be constrained."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support import tiny

from npt_sklearn import DataWarning, NPTRegressor
from npt_sklearn._encoding.columns import RawColumn
from npt_sklearn._encoding.features import FeatureEncoder
from npt_sklearn._format.upgrade import _column_of_format_3

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)
A, B = rng.integers(2, 160, (2, 400))
RARE, MANY = np.arange(400) % 50 == 0, np.arange(400) % 4 == 0


def fit(cells, labels=None, **params):
    encoder = FeatureEncoder.fit(pd.DataFrame({"c": cells}), params, labels)
    return FeatureEncoder.from_state(encoder.get_state())


def write(usual, other=None, where=RARE):
    return [(other if other and odd else usual).format(a, b) for a, b, odd in zip(A, B, where, strict=True)]


CASES = {  # the cells, their numbers, and where they have the second pattern
    "a tail": (write("{}.5 cm ({} inch)"), [A + 0.5, B], None),
    "commas": (write("{},5 cm ({},25 inch)"), [A + 0.5, B + 0.25], None),
    "words around it": (write("approx. {} kg", "Weight: {} lb", MANY), [A], MANY),
    "a sign after the currency": (write("USD-{}"), [-A], None),
    "a ratio": (write("{}/{}"), [A, B], None),
    "a blood pressure": (
        [f"{100 + a // 2}/{60 + b // 4}" for a, b in zip(A, B, strict=True)],
        [100 + A // 2, 60 + B // 4],
        None,
    ),
    "a range": (write("${} - ${},000"), [A, 1000 * B], None),
    "a place": (write("-{}.25, -{}.5"), [-A - 0.25, -B - 0.5], None),
    "the next unit": (write("{} GB", "1 TB"), [np.where(RARE, 1, A)], RARE),
    "a limit": (write("{}.5", "<0.1"), [np.where(RARE, 0.1, A + 0.5)], RARE),
    "a prefix": (write("{} mWh", "{} MWh", MANY), [A], MANY),
    "bare numbers": (write("{}k", "{}", MANY), [A], MANY),
    "currencies": (write("-${}", "(€{})", MANY), [-A], MANY),
    "a word": (write("{}", "free", MANY), [np.where(MANY, np.nan, A)], MANY),
    "a second number": (write("{} m", "{}-{} m", MANY), [A, np.where(MANY, B, np.nan)], MANY),
    "one unit in any case": (write("{} Miles", "{}mile", MANY), [A], None),
}


@pytest.mark.parametrize(
    "labels", [None, (A / 100 + rng.normal(size=400))[:, None]], ids=["imputer", "labels"]
)
@pytest.mark.parametrize(("cells", "numbers", "second"), CASES.values(), ids=CASES)
def test_a_cell_is_its_numbers_and_its_pattern(cells, numbers, second, labels):
    encoder = fit(cells, labels)
    found = encoder.columns[0].read(RawColumn("c", pd.Series([*cells, None])))
    assert encoder.kinds == {"c": "numeric"}
    assert_array_equal(found.numbers, np.c_[numbers, np.full(len(numbers), np.nan)])
    assert_array_equal(found.levels, None if second is None else [*(1 + second), 0])


def test_a_gap_gets_the_likeliest_pattern_and_junk_stays():
    encoder = fit(write("{}.5 m", "{}.5-{} ft", MANY))
    gaps = pd.DataFrame({"c": [None, None, "soon"]})
    filled = encoder.fill(gaps, np.full((3, 2), 99.0), np.array([[1.0, 0], [0, 1], [0, 1]]))
    assert filled["c"].tolist() == [f"{A.max()}.5 m", f"{A.max()}.5-{B[MANY].max()} ft", "soon"]


@pytest.mark.parametrize(
    "cells",
    [
        write("Store {}"),
        write("Seat {}A"),
        write("{:03}-{}"),
        write("10.0.{}.{}"),
        [f"{500 + a}-{1000 + b}" for a, b in zip(A, B, strict=True)],
        [f"{10 * (a % 5)}-{10 * (a % 5) + 9}" for a in A],
        [f"{a % 11} - {'abcdefghijk'[a % 11] * 3}" for a in A],
    ],
    ids=lambda cells: cells[0],
)
def test_names_codes_and_a_few_ranges_stay_categories(cells):
    assert not fit(cells).n_numbers


def test_whole_numbers_that_act_as_one_id_are_one():
    cells = [f"{a % 12}-{b % 7}" for a, b in zip(A, B, strict=True)]
    assert fit(cells, rng.normal(size=(12, 7, 1))[A % 12, B % 7]).columns[0].identifier


def test_a_childs_field_is_read_so_too():
    table = pd.DataFrame({"c": [[{"disk": cell}] for cell in CASES["the next unit"][0]]})
    children = FeatureEncoder.fit(table).columns[0].children(RawColumn.at(table, 0))
    assert_array_equal([children.numbers[0], children.levels[:, 0]], [np.where(RARE, 1, A), 1 + RARE])


@pytest.mark.parametrize(
    ("cells", "suffix", "later", "expected"),
    [
        (["5 GB", "7 GB"], "GB", ["6GB", "6", "6 GB (new)", "1e1 GB"], [6, 6, np.nan, np.nan]),
        (["5h 1m", "7h"], "", ["6h", "PT6H"], [21_600, np.nan]),
    ],
)
def test_an_old_model_reads_one_unit_as_it_did(cells, suffix, later, expected):
    state = fit(cells).get_state()
    old = state["columns"][0] | {"lenient": True}
    old["notation"] = old["notation"] | {"prefix": "", "suffix": suffix}
    column = FeatureEncoder.from_state(state | {"columns": [_column_of_format_3(old)]}).columns[0]
    assert_array_equal(column.amounts(RawColumn("c", pd.Series(later))), expected)


SIZES = ["small", "medium", "large"]


@pytest.mark.parametrize(
    ("levels", "dtype"),
    [
        ([False, True], bool),
        ([False, True], "boolean"),
        (["FALSE", "TRUE"], str),
        (["No", "Yes"], "category"),
        (SIZES, pd.CategoricalDtype(SIZES, ordered=True)),
        (SIZES, pl.Enum(SIZES)),
        ([2, 10, 30], "category"),
    ],
)
@pytest.mark.slow_variants
def test_anything_with_a_plain_order_can_be_constrained(levels, dtype):
    def table(places):
        columns, cells = {"x": B / 100}, [levels[place] for place in places]
        if isinstance(dtype, pl.Enum):
            return pl.DataFrame(columns | {"c": pl.Series(cells, dtype=dtype)})
        return pd.DataFrame(columns | {"c": pd.Series(cells, dtype=dtype)})

    places = A % len(levels)
    y = places * np.where(B < 130, 1.0, -1.0)
    model = tiny(NPTRegressor, max_steps=20, monotonic_cst={"c": 1}).fit(table(places), y)
    steps = np.diff([model.predict(table([place] * 400)) for place in range(len(levels))], axis=0)
    assert steps.min() > -1e-5 and steps.mean() > 0.05


def test_a_constrained_column_has_one_unit():
    with pytest.warns(DataWarning, match="has gaps where 8 .* such as '1 TB'"):
        encoder = fit(CASES["the next unit"][0], monotonic_cst=[1])
    assert encoder.constraints == ((0, 1),) and not encoder.level_counts
