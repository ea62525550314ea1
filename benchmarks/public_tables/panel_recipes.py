"""From a source's file to a panel: the series' columns, `date`, what is known ahead, `target` and `test`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

FEWEST_PERIODS = 16


def _panel(
    target: str, series: str, known: str, first: str, last: str, horizon: int, path: Path
) -> pd.DataFrame:
    """Of the periods from `first` to `last`, the last `horizon` are for testing.

    A series may start late. It is left out if it is short or constant, has a hole, or ends early.
    """
    table, names = pd.read_csv(path), series.split()
    table = table.assign(date=_dates(table).astype("M8[us]"), target=table[target].astype(float))
    table = (
        table[table["date"].between(first, last)].dropna(subset="target").astype(dict.fromkeys(names, str))
    )
    periods_left = table["date"].rank(method="dense", ascending=False)
    table = table.assign(test=periods_left <= horizon, left=periods_left, whole=0)
    table = table.groupby(names or "whole").filter(
        lambda rows: len(rows) == rows["left"].max() >= FEWEST_PERIODS and rows["target"].nunique() > 1
    )
    return table[[*names, "date", *known.split(), "target", "test"]].sort_values(
        [*names, "date"], ignore_index=True
    )


def _dates(table: pd.DataFrame) -> pd.Series:
    """The first day of each row's period, from R's ways of writing one."""
    if "Week" in table:
        return pd.to_datetime(table["Week"] + " 1", format="%G W%V %u")
    if "Quarter" in table:
        return pd.PeriodIndex(table["Quarter"].str.replace(" ", ""), freq="Q").to_timestamp()
    if "Month" in table or "Date" in table:
        return pd.to_datetime(table.get("Month", table.get("Date")), format="mixed")
    years = table.get("Year", table.get("year"))
    return pd.to_datetime({"year": years + 1900 * (years < 100), "month": table.get("month", 1), "day": 1})


PANEL_RECIPES: dict[str, Callable[..., pd.DataFrame]] = {
    "ansett": partial(_panel, "Passengers", "Airports Class", "", "1990-02-26", "1992-10-26", 13),
    "aus_livestock": partial(_panel, "Count", "Animal State", "", "2007-01", "2018-12", 12),
    "aus_tobacco": partial(_panel, "Expenditure", "State", "", "1985-07", "2019-10", 8),
    "cigar": partial(_panel, "sales", "state", "price cpi ndi", "1963", "1992", 4),
    "global_economy": partial(_panel, "GDP", "Country", "", "1978", "2017", 5),
    "nsw_offences": partial(_panel, "Count", "Type", "", "2000-01", "2019-12", 12),
    "otexts_views": partial(_panel, "Pageviews", "", "", "2018-01-01", "2019-11-30", 28),
    "tourism": partial(_panel, "Trips", "Region Purpose", "State", "2003-01", "2017-10", 8),
    "txhousing": partial(_panel, "sales", "city", "", "2000-01", "2015-07", 12),
}
