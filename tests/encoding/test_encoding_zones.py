"""Order and ages go by the instant, and the calendar by the clock of the training zone."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from npt_sklearn._encoding.columns import RawColumn
from npt_sklearn._encoding.features import FeatureEncoder

HOURS = pd.date_range("2024-02-10", periods=600, freq="17h", tz="Europe/Berlin")
WINTER = HOURS[:60]


def parts(fitted, given):
    state = FeatureEncoder.fit(pd.DataFrame({"t": fitted})).get_state()
    return FeatureEncoder.from_state(state).columns[0].read(RawColumn("t", pd.Series(given))).numbers


@pytest.mark.parametrize(
    "fitted",
    [
        WINTER,
        WINTER.astype(object),
        pytest.param(
            WINTER.tz_convert("dateutil/Europe/Berlin"),
            marks=pytest.mark.skipif(
                pd.__version__ < "3", reason="pandas 2 cannot read a new dateutil's zones"
            ),
        ),
        pd.arrays.ArrowExtensionArray(pa.array(WINTER)),
    ],
)
@pytest.mark.parametrize(
    "given", [HOURS, HOURS.tz_convert("Asia/Tokyo"), HOURS.tz_convert("UTC").astype(str)]
)
def test_later_rows_are_converted_to_the_training_zone(fitted, given):
    instants, *cycles = parts(fitted, given)
    assert_array_equal(instants, HOURS.as_unit("s").asi8)
    assert_array_equal(cycles, parts(WINTER.tz_localize(None), HOURS.tz_localize(None))[1:])


@pytest.mark.parametrize("zone", ["America/St_Johns", "Australia/Lord_Howe", "Asia/Kathmandu", "+05:30"])
def test_the_clocks_change_at_the_very_second(zone):
    times = pd.date_range("2024", "2025", freq="30min", tz="UTC").tz_convert(zone)
    times = times.append(times - pd.Timedelta(seconds=1))
    assert_array_equal(parts(times, times)[1:], parts(*[times.tz_localize(None)] * 2)[1:])


@pytest.mark.parametrize("write", [str, lambda time: f"{time:%d/%m/%Y %H:%M %z}", lambda time: time])
def test_in_a_column_of_mixed_offsets_each_cell_has_its_own_clock(write):
    times = [*HOURS, *HOURS.tz_convert("America/St_Johns")]
    cells, clocks = [*map(write, times), None], [*(time.tz_localize(None) for time in times), None]
    instants, *cycles = parts(cells, cells)
    assert_array_equal(instants, [*np.tile(HOURS.as_unit("s").asi8, 2), np.nan])
    assert_array_equal(cycles, parts(clocks, clocks)[1:])
