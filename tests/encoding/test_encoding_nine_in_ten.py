"""A column is of the kind that nine in ten of its filled cells are, and a warning quotes the rest."""

import datetime as dt
import io
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT, tiny

from npt_sklearn import DataWarning, NPTImputer, NPTRegressor
from npt_sklearn._encoding.columns import RawColumn
from npt_sklearn._encoding.columns.quantity import Quantity
from npt_sklearn._encoding.drift import later_doubts
from npt_sklearn._encoding.features import FeatureEncoder
from npt_sklearn._encoding.frames import as_frame
from npt_sklearn._encoding.values import object_array
from npt_sklearn._format.upgrade import _column_of_format_2, _column_of_format_3

pytestmark = pytest.mark.filterwarnings("error")
N = 400
rng = np.random.default_rng(0)
WHOLE, REAL = rng.integers(300, 3000, N), rng.uniform(20, 200, N).round(1)
YEARS = rng.integers(1995, 2020, N)
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=N), "D")
HOURS = DAYS + pd.to_timedelta(rng.integers(24, size=N), "h")
QUARTERS = DAYS.to_period("Q")
MINUTES = rng.integers(1, 5000, N)
SPANS = pd.to_timedelta(MINUTES, "min")
CLOCKS = [dt.time(*divmod(minutes % 1440, 60)) for minutes in MINUTES]
VECTORS = rng.integers(99, size=(N, 4)) / 4
CODES = rng.integers(100, size=N)
EFFECTS = rng.normal(size=(100, 1))[CODES]

# A column as it is written, and as it is meant.
WRITTEN = {
    "floats": (REAL, REAL),
    "digits": (WHOLE.astype(str), WHOLE),
    "years": (YEARS.astype(str), YEARS),
    "dollars": ([f"${x:,}" for x in WHOLE], WHOLE),
    "m2": ([f"{x} m2" for x in REAL], REAL),
    "L/100km": ([f"{x} L/100km" for x in REAL], REAL),
    "kg/m3": ([f"{x} kg/m3".replace(".", ",") for x in REAL], REAL),
    "mostly 0": ([f"{x} kg" if x > 190 else "0" for x in REAL], REAL * (REAL > 190)),
    "h m": ([f"{x // 60}h {x % 60}m" for x in MINUTES], SPANS),
    "D H M": ([f"{x // 1440}d {x // 60 % 24}H {x % 60} mins" for x in MINUTES], SPANS),
    "h:m:s": ([f"{x // 60}:{x % 60:02}:00" for x in MINUTES], SPANS),
    "PT5H12M": ([f"PT{x // 60}H{x % 60}M" for x in MINUTES], SPANS),
    "P0DT5H12M0S": ([span.isoformat() for span in SPANS], SPANS),
    "days": (list(map(str, SPANS)), SPANS),
    "5:50": ([f"{x.hour}:{x.minute:02}" for x in CLOCKS], CLOCKS),
    "5:50 PM": ([f"{x:%I:%M %p}".lstrip("0") for x in CLOCKS], CLOCKS),
    "timestamps": (HOURS, HOURS),
    **{form: (DAYS.strftime(form), DAYS) for form in ("%F", "%d-%b-%y", "%m/%d/%y", "%d.%m.%Y", "%d %B %Y")},
    "14MAR21": (DAYS.strftime("%d%b%y").str.upper(), DAYS),
    "Mar 2021": (DAYS.strftime("%b %Y"), DAYS.to_period("M")),
    "03/2021": (DAYS.strftime("%m/%Y"), DAYS.to_period("M")),
    "PM": (HOURS.strftime("%m/%d/%Y %I:%M %p"), HOURS),
    "no midnight": (HOURS.strftime("%d/%m/%Y %H:%M").str.removesuffix(" 00:00"), HOURS),
    "EST": (HOURS.strftime("%d/%m/%Y %H:%M EST"), HOURS),
    "zoned": (HOURS.strftime("%d/%m/%Y %H:%M +0000"), HOURS.tz_localize("UTC")),
    **{form: (QUARTERS.strftime(form), QUARTERS) for form in ("%Y Q%q", "%YQ%q", "Q%q %Y")},
    "lists": (VECTORS.tolist(), VECTORS),
    "printed lists": (list(map(str, VECTORS.tolist())), VECTORS),
    "printed scalars": ([str(list(row)) for row in VECTORS], VECTORS),
    "printed arrays": (list(map(str, VECTORS)), VECTORS),
    "(1, 4)": (VECTORS[:, None], VECTORS),
    "tensors": (torch.tensor(VECTORS, requires_grad=True), VECTORS),
    "decimals": ([list(map(Decimal, row)) for row in VECTORS], VECTORS),
}
JUNK = ["unknown", "1200 - 1300", "today", "#REF!", "12 KG", "<5", "31/31/2021", b"\xff", (1, "a")]


def table(values):
    return pd.DataFrame({"c": pd.Series(object_array(list(values)), dtype=object)})


def replaced(values, cells):
    """With other cells in some rows."""
    return [cells.get(row, value) for row, value in enumerate(values)]


def fit(values, warning=None, labels=None, time_position=None, **options):
    """An encoder that has been saved and loaded. There must be this warning, or none."""
    X = values if isinstance(values, pd.DataFrame) else table(values)
    if warning is None:
        return FeatureEncoder.from_state(
            FeatureEncoder.fit(X, options, labels, time_position=time_position).get_state()
        )
    with pytest.warns(DataWarning, match=f"'c' .*{warning}") as caught:
        encoder = FeatureEncoder.fit(X, options, labels, time_position=time_position)
    assert len(caught) == 1
    return FeatureEncoder.from_state(encoder.get_state())


def numbers(encoder, values):
    return encoder.transform(table(values)).numbers


def assert_read_as(encoder, written, meant):
    expected = numbers(fit(meant), meant)
    assert expected.size
    assert_array_equal(numbers(encoder, written), expected)
    assert_array_equal(encoder.transform(as_frame([{"c": written[0]}])).numbers, expected[:1])


def filled(encoder, values):
    return encoder.fill(table(values), np.zeros((len(values), encoder.n_numbers)), np.zeros((len(values), 0)))


@pytest.mark.parametrize("name", WRITTEN)
def test_a_column_is_read_as_it_was_meant(name):
    written, meant = map(list, WRITTEN[name])
    assert_read_as(fit(written), written, meant)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(WRITTEN)))
def test_one_junk_cell_in_a_hundred_changes_nothing_but_itself(seed, name):
    written, meant = map(list, WRITTEN[name])
    draw = np.random.default_rng(seed)
    rows = np.sort(draw.choice(N, N // 100, replace=False)).tolist()
    pool = [cell for cell in JUNK if (cell, name) != ("12 KG", "mostly 0")]
    junk = {row: pool[draw.integers(len(pool))] for row in rows}
    dirty = replaced(written, junk)
    encoder = fit(dirty, f"has gaps where 4 of .*{re.escape(repr(junk[rows[0]]))}.*(None|coerce)")
    assert_read_as(encoder, dirty, replaced(meant, dict.fromkeys(rows)))
    assert np.isnan(numbers(encoder, [junk[rows[0]]])).all()
    assert filled(encoder, dirty)["c"][rows].tolist() == list(junk.values())
    fit(replaced(written, dict.fromkeys(rows)))  # the advice


@pytest.mark.parametrize("name", WRITTEN)
def test_a_gap_is_filled_as_the_first_readable_cell_is_written(name):
    written = list(WRITTEN[name][0])
    encoder = fit(written)
    new = filled(encoder, [*written[:-1], None])["c"].iloc[-1]
    assert np.isfinite(numbers(encoder, [new])).all()
    if isinstance(new, str):
        shapes = [re.sub(r"\d+([.,]\d+)?|[A-Z][A-Za-z]+", "x", text) for text in (new, *written)]
        assert shapes[0] in shapes[1:] or name in ("5:50", "printed arrays", "printed scalars")


@pytest.mark.parametrize(
    ("values", "odd"),
    [
        (WHOLE.astype(str).tolist(), {row: f"{row} - {row + 100}" for row in range(100, 102)}),
        (YEARS.astype(str).tolist(), {row: f"sale {row}" for row in range(1, 21)}),  # half of the values
        (YEARS.tolist(), dict.fromkeys(range(1, 41), "old")),
        (REAL.tolist(), {7: pd.Timestamp("2021-03-04")}),
        (list(HOURS), {7: 2.5}),
        (list(HOURS), {7: pd.Timestamp("2021-03-04", tz="UTC")}),
        ([f"{x} kmpl" for x in REAL], {7: "12 KG"}),
        ([f"{x} kms" for x in WHOLE], {7: "Petrol"}),
        (REAL.astype(str).tolist(), {7: "many", 9: "inf"}),
        (VECTORS.tolist(), {7: [1.0, 2.0]}),
    ],
    ids=lambda values: str(next(iter(values.values()))) if isinstance(values, dict) else "",
)
def test_the_warning_quotes_the_odd_cell(values, odd):
    dirty = replaced(values, odd)
    encoder = fit(dirty, "such as " + re.escape(repr(next(iter(odd.values())))[:40]))
    assert_read_as(encoder, dirty, replaced(values, dict.fromkeys(odd)))


def test_a_stray_double_zero_or_gap_word_needs_no_warning():
    digits = replaced(YEARS.astype(str).tolist(), {7: "00"})
    assert_read_as(fit(digits), digits, replaced(YEARS, {7: 0}))
    vectors = replaced(VECTORS, {7: "NA"})
    assert_read_as(fit(vectors), vectors, replaced(VECTORS, {7: None}))


def test_junk_among_later_vectors_is_reported():
    encoder = fit(replaced(VECTORS, {7: "failed"}), "'failed'")
    assert "'lost'" in dict(later_doubts(table(["lost"]), encoder.columns))[0]
    assert not list(later_doubts(table(VECTORS), encoder.columns))


def test_with_more_junk_the_column_falls_back_and_the_advice_restores_it():
    dirty = replaced(WHOLE.astype(str).tolist(), {row: f"see {row}" for row in range(1, 42)})
    assert fit(dirty, "41 of its 400 .* such as 'see 1'.*pd.to_numeric").n_numbers == 0
    restored = list(pd.to_numeric(pd.Series(dirty), errors="coerce"))
    assert_read_as(fit(restored), restored, replaced(WHOLE, dict.fromkeys(range(1, 42))))


@pytest.mark.parametrize(
    ("written", "meant", "mark"),
    [
        ([f"{x * 30:,} mi." for x in WHOLE], WHOLE * 30, "."),
        ([f"{x:,}" for x in WHOLE], WHOLE, "."),
        ([f"{x:,} km".replace(",", ".") for x in WHOLE], WHOLE, ","),
        ([f"{1 + x / 1000:.3f} kg" for x in WHOLE], (1 + WHOLE / 1000).round(3), "."),
    ],
    ids=lambda value: str(value[0]),
)
def test_the_likelier_decimal_mark_is_taken_and_named(written, meant, mark):
    assert_read_as(fit(written, f"has '{mark}' for its decimal mark.*thousands="), written, meant)
    file = io.StringIO("\n".join(["c", *(re.sub(" .*", "", text) for text in written)]))
    advised = pd.read_csv(file, sep=";", decimal=mark, thousands=",."[mark == ","])
    assert_allclose(advised["c"], meant)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%d/%m/%Y %H:%M"])
def test_the_order_of_day_and_month_is_not_guessed_and_the_advice_works(form):
    meant = HOURS[HOURS.day <= 12].floor("h" if "H" in form else "D")
    written = meant.strftime(form).str.removesuffix(" 00:00")
    with pytest.warns(DataWarning, match="two ways") as caught:
        assert FeatureEncoder.fit(table(written)).n_numbers == 0
    advised = re.search("format='(.*?)'", str(caught[0].message))[1]
    assert (pd.to_datetime(written, format=advised, dayfirst=True, errors="coerce") == meant).all()


def test_two_digit_years_over_many_decades_get_a_warning():
    births = pd.date_range("1950", "1999", periods=N).strftime("%d-%b-%y")
    fit(births, "two-digit years, read as 1969 to 2068")


def test_later_cells_in_a_related_form_are_read():
    may = pd.date_range("2021-05-01", periods=31)
    later = numbers(fit(may.strftime("%d %b %Y")), ["03 Jun 2021", "3 June 2021", "today", "now"])
    assert_array_equal(later, numbers(fit(may), [pd.Timestamp("2021-06-03")] * 2 + [None] * 2))
    assert_array_equal(numbers(fit(SPANS), map(str, SPANS)), numbers(fit(SPANS), SPANS))
    assert_array_equal(numbers(fit(CLOCKS), ["5:50"]), numbers(fit(CLOCKS), ["05:50"]))
    with pytest.raises(ValueError, match="held durations.*'1200 - 1300'"):
        numbers(fit(SPANS), ["1200 - 1300"])


def test_an_old_model_keeps_its_one_date_format():
    state = fit(["03 May 2021", "21 May 2021"]).get_state()
    state["columns"][0]["notation"] = {"prefix": "", "suffix": "", "decimal": "", "date_format": "%d %B %Y"}
    old = FeatureEncoder.from_state(
        state | {"columns": [_column_of_format_3(_column_of_format_2(state["columns"][0]))]}
    )
    assert np.isnan(numbers(old, ["03 June 2021", "03 Jun 2021"])[:, 0, 0]).tolist() == [False, True]


@pytest.mark.parametrize(
    "values", [["1:2", "16:9", "4:3"], ["0", "1", "2", "many"], ["001A", "002A"]], ids=str
)
def test_lookalikes_stay_levels(values):
    assert fit(values * 20).level_counts == (len(values),)


def test_booleans_with_junk_stay_levels():
    assert fit([True, False] * 20 + ["maybe"]).level_counts == (3,)


@pytest.mark.parametrize(
    ("write", "warning"),
    [
        (lambda code: f"{'C' * (code < 3)}{536_000 + code}", "'C536.*looks like a code"),
        (lambda code: f"{85_000 + code}{'A' * (code < 3)}", "'85.*A' looks like a code"),
        (lambda code: f"{'inv' * (code < 3)}{536_000 + code}", None),  # the labels show these to be IDs
        (lambda code: f"{9_700 + 100 * code:05}", None),
        (lambda code: f"{code:06}", None),
    ],
)
def test_codes_that_are_mostly_digits_stay_ids(write, warning):
    written = list(map(write, CODES.tolist()))
    encoder = fit(written, warning, labels=EFFECTS)
    ids = encoder.transform(table(written)).ids[:, 0]
    assert encoder.kinds == {"c": "categorical"} and ids.all()
    assert_array_equal(pd.factorize(ids)[0], pd.factorize(CODES)[0])


SHORT_IDS, LONG_IDS = 20_000_001 + 137_911 * CODES, 7 * 10**17 + 1_234_567_891 * CODES


@pytest.mark.parametrize("labels", [None, EFFECTS])
@pytest.mark.parametrize(
    ("ids", "dtype"), [(SHORT_IDS, "float32"), (SHORT_IDS, "Float32"), (LONG_IDS + 1, "float64")]
)
def test_ids_that_floats_have_rounded_get_a_warning(ids, dtype, labels):
    exact = pd.DataFrame({"c": pd.array(ids, dtype="Int64")}).mask(np.arange(N)[:, None] == 7)
    rounded = exact.astype(dtype)
    fit(rounded, "lost their last digits.*Int64", labels=labels)
    fit(rounded, "lost their last digits", labels=labels, categorical_features=["c"])
    encoder = fit(exact, labels=EFFECTS)
    record = as_frame([{"c": rounded["c"][0]}])
    assert all(
        "lost their last digits" in dict(later_doubts(X, encoder.columns))[0] for X in (rounded, record)
    )
    assert not list(later_doubts(exact, encoder.columns))


def test_large_measurements_get_no_warning():
    draw = np.random.default_rng(1)
    sizes = [
        draw.uniform(2e7, 9e7, N),
        draw.lognormal(20, 2, N),
        1e6 * (20 + CODES // 2),
        draw.normal(0, 1e20, N),
    ]
    for dtype in np.float32, np.float64:
        X = pd.DataFrame(np.transpose(sizes).astype(dtype))
        assert not list(later_doubts(X, fit(X, labels=draw.normal(size=(N, 1))).columns))


@pytest.mark.slow
def test_an_arrow_string_view_is_text():
    words = ["red", "green", None, "red"] * 10
    X = pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(pa.array(words, pa.string_view())), "x": REAL[:40]})
    assert tiny(NPTRegressor, max_steps=1).fit(X, REAL[:40]).predict(X[:1]).shape == (1,)
    assert set(tiny(NPTImputer, max_steps=1).fit_transform(X)["c"].tolist()) == {"red", "green"}


def test_the_warning_filters_are_left_alone():
    assert not [
        path for path in (ROOT / "npt_sklearn").rglob("*.py") if "catch_warn" in path.read_text("utf-8")
    ]
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert all(encoder.n_numbers for encoder in pool.map(fit, [DAYS.strftime("%d/%m/%Y")] * 8))
    assert warnings.filters == before


SECONDS = (HOURS - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
IN_DIGITS = {
    "yyyymmdd": (DAYS.strftime("%Y%m%d").astype(int), DAYS),
    "yyyymmdd as text": (DAYS.strftime("%Y%m%d"), DAYS),
    **{unit: (SECONDS * 1000**power, HOURS) for power, unit in enumerate(["s", "ms", "us", "ns"])},
    "ms as text": ((SECONDS * 1000).astype(str), HOURS),
}
TIMES = IN_DIGITS | {name: WRITTEN[name] for name in ("%Y Q%q", "%F", "PM", "timestamps", "years", "floats")}


@pytest.mark.parametrize("dtype", [None, "category"])
@pytest.mark.parametrize("name", TIMES)
def test_the_named_time_is_read_in_any_notation(name, dtype):
    written, meant = map(list, TIMES[name])
    encoder = fit(pd.DataFrame({"c": pd.Series(written, dtype=dtype)}), time_position=0)
    assert_read_as(encoder, written, meant)
    assert_array_equal(numbers(encoder, meant), numbers(encoder, written))
    new = filled(encoder, [written[0], None])["c"][1]
    assert isinstance(written[0], type(new)) and np.isfinite(numbers(encoder, [new])).all()
    dirty = replaced(written, {7: "soon"})
    Quantity.of_time(RawColumn.at(table(dirty), 0))  # without a warning
    assert_read_as(fit(dirty, "'soon'", time_position=0), dirty, replaced(meant, {7: None}))


@pytest.mark.parametrize("labels", [None, EFFECTS])
@pytest.mark.parametrize("name", ["yyyymmdd", "yyyymmdd as text"])
def test_numbers_that_are_all_valid_dates_are_dates(name, labels):
    written, meant = (list(values[CODES]) for values in IN_DIGITS[name])
    assert_read_as(fit(written, labels=labels), written, meant)
    assert fit([*written, 20210229], "looks like dates").kinds == {"c": "numeric"}


@pytest.mark.parametrize("labels", [None, EFFECTS])
@pytest.mark.parametrize("name", [name for name in IN_DIGITS if "yyyy" not in name])
def test_dates_in_digits_that_are_not_named_get_advice_that_works(name, labels):
    written, meant = (values[CODES] for values in IN_DIGITS[name])
    with pytest.warns(DataWarning, match="'c' .*looks like dates.*time_feature") as caught:
        FeatureEncoder.fit(pd.DataFrame({"c": written}), labels=labels)
    advice = re.search(r"pd\.to_datetime.*\)", str(caught[0].message))[0]
    assert (eval(advice.replace("...", "written")).to_numpy() == meant).all()


def test_the_named_time_is_never_an_id():
    assert fit(CODES, labels=EFFECTS).kinds == {"c": "categorical"}
    assert fit(CODES, labels=EFFECTS, time_position=0).kinds == {"c": "numeric"}
    for parameter in "categorical_features", "text_features":
        with pytest.raises(ValueError, match="time_feature names 'c'"):
            fit(CODES, time_position=0, **{parameter: ["c"]})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["spring", "autumn"], "'spring'.*pd.to_datetime"),
        ([True, False], "True"),
        ([None, None], "only gaps"),
        (["01/01/2021", "03/04/2021"], "'03/04/2021' can be read in two ways.*format='%d/%m/%Y'"),
        ([f"2021-W{week}" for week in range(1, 53)], "'2021-W1'"),
        (["2021-03-04"] * 80 + ["soon"] * 20, "20 of its 100 .*'soon'.*None"),
    ],
)
def test_a_time_that_cannot_be_read_is_refused(values, message):
    with pytest.raises(ValueError, match=f"'c' cannot be the time_feature: .*{message}"):
        Quantity.of_time(RawColumn.at(table(values), 0))
