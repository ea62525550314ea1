"""Numbers, dates and levels as people write them."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from npt_sklearn import DataWarning
from npt_sklearn._encoding.features import FeatureEncoder

pytestmark = pytest.mark.filterwarnings("error")
DAYS = pd.to_datetime(["2021-03-04", "2021-05-21", "2022-12-01"])


def table(values):
    return pd.DataFrame({"c": values})


def encoded(values, given=None):
    encoder = FeatureEncoder.from_state(FeatureEncoder.fit(table(values)).get_state())
    return encoder.transform(table(values if given is None else given))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["74 bhp", "88.5bhp", "120 BHP", "0"], [74, 88.5, 120, 0]),
        (["$5", "-$1,234", "($7.50)", "$ 12"], [5, -1234, -7.5, 12]),
        (["(1,234.50)", "(2,000.25)"], [-1234.5, -2000.25]),
        (["12%", "7.5 %", "−3%"], [12, 7.5, -3]),
        (["1.234,5 €", "0,5 €", "12 €"], [1234.5, 0.5, 12]),
        (["1,234.5", "56", "1,000,000"], [1234.5, 56, 1e6]),
        (["1\xa0234", "56", "7 000"], [1234, 56, 7000]),
        (["1 month", "36 months", "n.a."], [1, 36, np.nan]),
        (["4.5", "-", "3", "–"], [4.5, np.nan, 3, np.nan]),
        *(
            (list(DAYS.strftime(form)), DAYS)
            for form in ("%Y%m%dT%H%M%S", "%d %b %Y", "%d.%m.%Y", "%m/%d/%Y", "%B %d, %Y", "%Y/%m/%d %H:%M")
        ),
    ],
    ids=lambda value: str(value[0]),
)
def test_a_column_reads_as_it_was_meant(written, meant):
    assert_array_equal(encoded(written).numbers, encoded(meant).numbers)
    assert_array_equal(encoded(written, meant).numbers, encoded(meant).numbers)


def test_a_later_date_is_read_in_the_order_that_fit_found():
    later = encoded(list(DAYS.strftime("%d/%m/%Y")), ["02/06/2021"])
    assert_array_equal(later.numbers, encoded(DAYS, pd.to_datetime(["2021-06-02"])).numbers)


@pytest.mark.parametrize(
    ("fitted", "odd"),
    [(["74 bhp", "88 bhp"], "55 kW"), (["101", "202"], "SKU42"), (["13.03.2021", "15.03.2021"], "soon")],
)
def test_text_in_another_notation_is_a_gap_that_the_imputer_leaves_as_it_is(fitted, odd):
    assert np.isnan(encoded(fitted, [odd]).numbers).all()
    encoder = FeatureEncoder.fit(table(fitted))
    assert encoder.fill(table([odd, None]), np.zeros((2, encoder.n_numbers)), np.zeros((2, 0)))["c"][0] == odd


def test_the_advice_on_dates_gives_the_right_ones():
    with pytest.raises(ValueError, match="format=") as error:
        encoded(DAYS, ["21/03/2021", "04/03/2021"])
    (advised,) = re.findall("format='(.*?)'", str(error.value))
    assert pd.to_datetime("04/03/2021", format=advised) == DAYS[0]
    with pytest.warns(DataWarning, match="format='%d.%m.%Y' or format='%m.%d.%Y'"):
        encoded(["04.03.2021", "05.03.2021"])


def test_no_advice_turns_a_number_into_a_gap():
    with pytest.raises(ValueError, match="thousands=','") as error:
        encoded([1.5, 2], ["1,234", "7"])
    assert "coerce" not in str(error.value)


@pytest.mark.parametrize("values", [["1st", "2nd", "3rd"], ["A1", "A2"], ["+", "-"]], ids=str)
def test_codes_stay_levels(values):
    assert sorted(encoded(values).levels[:, 0]) == list(range(1, len(values) + 1))


@pytest.mark.parametrize("dtype", ["int64", "Int64", "uint64", object])
def test_long_integer_codes_stay_distinct(dtype):
    codes = pd.Series(10**18 + np.arange(300) % 5).astype(dtype)
    assert_array_equal(encoded(codes).levels[:, 0], 1 + np.arange(300) % 5)
    assert encoded(codes, codes[3:4]).levels.item() == 4


def test_another_spelling_finds_its_level_unless_fit_told_the_two_apart():
    given = ["basic plan", "Basic_Plan ", "ＰＲＯ", "us", "US", "Us", "A-"]
    assert encoded(["A+", "Basic Plan", "Pro", "US", "us"], given).levels[:, 0].tolist() == [
        2,
        2,
        3,
        5,
        4,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("values", "filled"),
    [
        (["$2", "$4", None], "$3"),
        (["1,5 kg", "3,5 kg", None], "2,5 kg"),
        (["13.03.2021", "15.03.2021", None], "14.03.2021"),
    ],
)
def test_a_gap_is_filled_in_the_columns_own_notation(values, filled):
    encoder = FeatureEncoder.fit(table(values))
    assert encoder.fill(table(values), np.zeros((3, encoder.n_numbers)), np.zeros((3, 0)))["c"][2] == filled
