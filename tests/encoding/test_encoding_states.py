"""States hold only JSON and numeric arrays, restore everything exactly, and distrust their input."""

import contextlib
import copy
import datetime as dt
import json
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from npt_sklearn._encoding.features import FeatureEncoder
from npt_sklearn._packing import pack_value, unpack_value
from npt_sklearn._saved import restore, state_of
from npt_sklearn._targets.classes import Classes
from npt_sklearn._targets.numbers import Numbers

VALUES = [
    *("é\0", "", b"\xff", True, -3, 10**40, 2.0, 0.1, Decimal("1.10"), Fraction(1, 3), UUID(int=5)),
    *(("int", (None, 2.5)), frozenset({8}), np.float32(0.3), np.uint64(2**64 - 1), np.str_("s")),
    *(dt.date(1, 2, 3), dt.time(4, 5, 6, 7), dt.timedelta(-1, 2, 3), np.datetime64("2020-05", "M")),
    dt.datetime(2021, 10, 31, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=1),
    pd.Timestamp("2020-01-01 00:00:00.000000001+05:30"),
    *(pd.Timedelta(1), pd.Period("2020Q3"), pd.Interval(0, 1.5, "left")),
    pd.Interval(pd.Timestamp("2020"), pd.Timestamp("2021")),
]


def stored(state):
    """The state after a trip through strict JSON, with its arrays set aside."""
    if isinstance(state, dict):
        return {key: stored(value) for key, value in state.items()}
    if isinstance(state, np.ndarray):
        assert state.dtype.kind in "bif"
        return state.copy()
    return json.loads(json.dumps(state, allow_nan=False))


def restored(encoder):
    return restore(type(encoder), stored(state_of(encoder)))


@pytest.mark.parametrize("value", [*VALUES, None, np.nan, -np.inf, pd.NA, pd.NaT, np.True_], ids=repr)
def test_values_come_back_exactly(value):
    back = unpack_value(stored(pack_value(value)))
    assert (type(back), repr(back)) == (type(value), repr(value))


@pytest.mark.parametrize(
    "y",
    [
        np.fromiter(
            (value for value in VALUES if not (isinstance(value, str) and value == "")), dtype=object
        ),
        np.array(["a", "b"], dtype="U9"),
        np.array([b"a", b"bc"]),
        np.array([1, 2], dtype=np.float16),
        np.array([0, 2**64 - 1], dtype=np.uint64),
        np.array([True, False]),
        np.array([1, 2], dtype="M8[ns]"),
        np.array([1, 2], dtype="m8[D]"),
        pd.cut([1, 9], 2),
    ],
)
def test_classes_come_back_exactly(y):
    encoder = Classes.fit(y)
    back = restored(encoder)
    assert back.classes.dtype == encoder.classes.dtype
    assert list(map(repr, back.classes)) == list(map(repr, encoder.classes))
    np.testing.assert_array_equal(back.classes[back.encode(y).argmax(1)], np.asarray(y))


def test_names_and_levels_of_every_type():
    X = pd.DataFrame([[value] * len(VALUES) for value in VALUES * 2], dtype=object)
    X.columns = pd.Index(VALUES, dtype=object)
    encoder = FeatureEncoder.fit(X)
    back = restored(encoder)
    assert list(map(repr, back.kinds)) == list(map(repr, VALUES))
    assert back.level_counts == (len(VALUES) - 1,) * len(VALUES)  # the empty text is a gap
    np.testing.assert_array_equal(back.transform(X).levels, encoder.transform(X).levels)


@pytest.mark.parametrize("y", [[1e300, 3e300], [[1], [2]], [[1, 5], [2, 5]]])
def test_target_scaler(y):
    back = restored(Numbers.fit(y))
    np.testing.assert_allclose(back.decode(back.encode(y)), y)
    assert back.decode(back.encode(y)).shape == np.shape(y)


def test_a_value_that_cannot_be_stored():
    encoder = FeatureEncoder.fit(pd.DataFrame({"thing": [object(), object()]}))
    with pytest.raises(TypeError, match=r"'thing'.*Cannot save.*type object"):
        encoder.get_state()


@pytest.mark.parametrize(
    "packed",
    [
        [],
        {},
        ["eval", "1"],
        ["int"],
        ["decimal", "x"],
        ["decimal", "sNaN"],
        ["numpy", "|O", ["bytes", "00" * 8]],
    ],
)
def test_nonsense_is_not_unpacked(packed):
    with pytest.raises(ValueError, match="not valid"):
        unpack_value(packed)


def damaged(node):
    """Every way to replace one part of a state with junk."""
    yield from (None, "x", -1, 1e300, True, [], {}, [[]], np.zeros(2), np.array(1))
    if isinstance(node, np.ndarray):
        yield from (node[..., :-1], -1 * node, node * 0, node + 7, node[..., ::-1], node * np.nan)
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            for junk in damaged(node[key]):
                changed = copy.copy(node)
                changed[key] = junk
                yield changed


TABLE = pd.DataFrame(
    {"x": [1.5, 2, 4], "c": ["a", "b", None], "d": pd.date_range("2020", periods=3, freq="YS")}
)


@pytest.mark.parametrize(("cls", "data"), [(FeatureEncoder, TABLE), (Classes, [1, 300]), (Numbers, [1, 2])])
@pytest.mark.slow_variants
def test_a_damaged_state_is_refused_or_still_works(cls, data):
    refused = 0
    for state in damaged(state_of(cls.fit(data))):
        try:
            encoder = restore(cls, state)
        except (ValueError, KeyError, TypeError):
            refused += 1
            continue
        with contextlib.suppress(ValueError):  # a changed name or label no longer matches the data
            (encoder.transform if cls is FeatureEncoder else encoder.encode)(data)
    assert refused > 30


@pytest.mark.parametrize(
    ("classes", "dtype"), [([1, 1], "<i8"), (["abc"], "<U1"), ([300], "|i1"), ([1], "V9")]
)
def test_classes_that_do_not_fit_their_dtype(classes, dtype):
    with pytest.raises(ValueError, match="saved classes"):
        Classes.from_state({"classes": classes, "dtype": dtype})


def test_a_list_of_unknown_types_is_refused_and_not_saved_empty():
    with pytest.raises(TypeError, match="types of 2 items"):
        state_of([1, 2], list)
