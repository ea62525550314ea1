"""Write the figures of docs/benchmarks.md and the README from the scores in benchmarks/scores.

    python benchmarks/publish.py                     # after a change to the scores
    python benchmarks/publish.py classic results/    # first take in a run of openml_benchmark.py

A run replaces the scores of its own models, seed and threads on its own tables. It also removes those that
other code of ours gave in that suite, so that a mean over seeds is never one over versions.
"""

import argparse
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from harness import InputError, scores
from harness.plot import plot_error_against_time
from harness.scores import Comparison, means
from harness.summary import geometric_mean, ratio_table
from harness.text import figure, markdown_table
from public_tables.sources import SOURCES

DOCS = Path(__file__).parents[1] / "docs"
PAGES = DOCS / "benchmarks.md", DOCS.parent / "README.md"
PLOT = "images/error_vs_time.png"
ABSENT = "not measured"

#: For each suite of tables, the peer that a practised user would pick. Of several, the better one counts.
PICKS = {
    "everyday": ("catboost-stopped",),
    "classic": ("catboost-stopped",),
    "workplace": ("catboost-prepared-stopped",),
    "nested": ("catboost-stopped",),
    "panels": ("ets",),
    "survival": ("cox", "survival-forest"),
    "effort": ("catboost-stopped",),
}
SET_ASIDE = frozenset(name for name, source in SOURCES.items() if source.set_aside)
TUNED_ON = frozenset(SOURCES) - SET_ASIDE


def beside_pick(suite: str, tables: frozenset[str] | None = None, ours: str = "npt") -> Comparison:
    return Comparison(suite, PICKS[suite], tables, ours)


HEADLINE = {
    "Small, noisy tables ÷ stopped CatBoost": beside_pick("everyday", SET_ASIDE),
    "Classic tables ÷ stopped CatBoost": beside_pick("classic", SET_ASIDE),
    "Child rows ÷ stopped CatBoost on a group-by †": beside_pick("nested"),
    "Forecasts ÷ AutoETS †": beside_pick("panels"),
    "Censored times ÷ the better of Cox and a forest †": beside_pick("survival"),
}
GROUPS = {
    "Set aside: everyday": beside_pick("everyday", SET_ASIDE),
    "Set aside: classic": beside_pick("classic", SET_ASIDE),
    "Tuned on: everyday": beside_pick("everyday", TUNED_ON),
    "Tuned on: classic": beside_pick("classic", TUNED_ON),
    "Tuned on: workplace": beside_pick("workplace"),
    "Tuned on: child rows": beside_pick("nested"),
    "Tuned on: forecasts": beside_pick("panels"),
    "Tuned on: censored times": beside_pick("survival"),
}
OTHER_PEERS = {
    "Everyday ÷ default CatBoost": Comparison("everyday", ("catboost",), SET_ASIDE),
    "Everyday ÷ a linear model": Comparison("everyday", ("linear",), SET_ASIDE),
    "Everyday ÷ the best of these and stopped CatBoost": Comparison(
        "everyday", ("catboost", "linear", "catboost-stopped"), SET_ASIDE
    ),
    "Classic ÷ default CatBoost": Comparison("classic", ("catboost",), SET_ASIDE),
    "Classic ÷ bagged CatBoost": Comparison("classic", ("catboost-bagged",), SET_ASIDE),
    "Classic ÷ RealMLP": Comparison("classic", ("realmlp",), SET_ASIDE),
    "Classic ÷ XGBoost": Comparison("classic", ("xgboost",), SET_ASIDE),
    "Classic ÷ LightGBM": Comparison("classic", ("lightgbm",), SET_ASIDE),
    "Workplace ÷ default CatBoost †": Comparison("workplace", ("catboost-prepared",)),
    "Child rows ÷ default CatBoost †": Comparison("nested", ("catboost",)),
    "Forecasts ÷ LightGBM with lags †": Comparison("panels", ("lightgbm-lags",)),
    "Forecasts ÷ last season †": Comparison("panels", ("last-season",)),
    "Censored times ÷ Cox †": Comparison("survival", ("cox",)),
    "Censored times ÷ the forest †": Comparison("survival", ("survival-forest",)),
}
EFFORTS = {
    "0.25": beside_pick("effort", ours="npt(effort=0.25)"),
    "1": beside_pick("effort"),
    "4": beside_pick("effort", ours="npt(effort=4)"),
}


def median_time(ratios: pd.Series) -> str:
    if not (timed := ratios.count()):
        return "–"
    return f"{ratios.median():.1f}" + f" ({timed} timed)" * int(timed < len(ratios))


#: What a line of a summary can show.
CELLS: dict[str, Callable[[Comparison], str]] = {
    "Error: mean": lambda each: f"{geometric_mean(each.ratios()):.3f}",
    "Error: median": lambda each: f"{each.ratios().median():.3f}",
    "Worst": lambda each: f"{each.ratios().max():.3f}",
    "Wins": lambda each: f"{(each.ratios() < 1).sum()} of {len(each.ratios())}",
    "Time: one thread": lambda each: median_time(each.ratios("cpu_s")),
    "Time: default threads": lambda each: median_time(each.ratios("wall_s", "default")),
    "Seeds": lambda each: " / ".join(map(each.seeds, [[each.ours], each.peers])),
}


def summary(title: str, comparisons: dict[str, Comparison], leave_out: Iterable[str] = ()) -> str:
    columns = [name for name in CELLS if name not in leave_out]
    unmeasured = [ABSENT] + ["–"] * (len(columns) - 1)
    lines = [
        [name, *([CELLS[column](each) for column in columns] if len(each.ratios()) else unmeasured)]
        for name, each in comparisons.items()
    ]
    return markdown_table([title, *columns], lines)


def by_table(suite: str) -> str:
    comparison = beside_pick(suite)
    errors, seconds = comparison.pairs("error"), comparison.pairs("cpu_s")
    lines = [
        [
            name + " (set aside)" * (name in SET_ASIDE and suite in ("everyday", "classic")),
            figure(errors["ours"][name]),
            f"{ratio:.3f}",
            " / ".join(map("{:.1f}".format, seconds.loc[name])).replace("nan", "–"),
            SOURCES[name].credit,
        ]
        for name, ratio in comparison.ratios().sort_values().items()
    ]
    header = ["Table", "Our error", "÷ the peer's", "Seconds: ours / the peer's", "From"]
    return markdown_table(header, lines) if lines else ""


def forecast_intervals() -> str:
    models = {"npt": "Ours", "ets": "AutoETS"}
    pinball, *coverages = (
        means("panels", column).reindex(columns=models).dropna()
        for column in ("pinball", "coverage", "coverage_late")
    )
    if pinball.empty:
        return ""
    lines = [
        [
            name,
            f"{geometric_mean(pinball[model] / pinball['ets']):.3f}",
            *(f"{coverage[model].mean():.0%}" for coverage in coverages),
        ]
        for model, name in models.items()
    ]
    return markdown_table(["Model", "Pinball loss ÷ AutoETS's", "Coverage", "In the last third"], lines)


def study_table(name: str) -> str:
    rows = scores.of_study(name).drop(columns="version", errors="ignore")
    header = [column if "_" in column else column[0].upper() + column[1:] for column in rows]
    return markdown_table(header, rows.map(figure).to_numpy()) if len(rows) else ""


def timed_models() -> list[str]:
    """The models in the plot. There are none until ours has been timed."""
    timed = list(means("everyday", "fit_cpu_s").dropna(axis=1))
    return timed if {"npt", *PICKS["everyday"]} <= set(timed) else []


def predict_time() -> str:
    ratios = pd.concat(each.ratios("predict_cpu_s") for each in list(GROUPS.values())[:2])
    return f"{ratios.median():.0f}" if ratios.count() else ""


TABLES: dict[str, Callable[[], str]] = {
    "headline": partial(summary, "Job ÷ peer", HEADLINE, ["Worst", "Seeds"]),
    "groups": partial(summary, "Tables", GROUPS),
    "other-peers": partial(
        summary, "Tables ÷ peer", OTHER_PEERS, ["Time: one thread", "Time: default threads"]
    ),
    "forecast-intervals": forecast_intervals,
    "plot": lambda: f"![Error against fit time on the everyday tables]({PLOT})" if timed_models() else "",
    **{suite: partial(by_table, suite) for suite in PICKS},
    "effort": partial(summary, "effort", EFFORTS, ["Time: default threads"]),
}
#: These figures stand within a sentence.
FIGURES: dict[str, Callable[[], str]] = {
    "predict-time": predict_time,
    "versions": lambda: ", ".join(scores.our_versions()),
}


def fill(page: str) -> str:
    """A figure stands between `<!-- scores: NAME -->` or `<!-- study: NAME -->`, and `<!-- end -->`."""

    def written(match: re.Match[str]) -> str:
        start, kind, name, end = match.groups()
        if kind == "scores" and name in FIGURES:
            return start + (FIGURES[name]() or f"({ABSENT})") + end
        table = study_table(name) if kind == "study" else TABLES[name]()
        return f"{start}\n\n{table or ABSENT.capitalize() + '.'}\n\n{end}"

    return re.sub(r"(<!-- (scores|study): ([\w-]+) -->).*?(<!-- end -->)", written, page, flags=re.DOTALL)


def publish() -> None:
    for page in PAGES:
        page.write_text(fill(page.read_text(encoding="utf-8")), encoding="utf-8")
    if models := timed_models():
        (peer,) = PICKS["everyday"]
        ratios = ratio_table(means("everyday", "error")[models], peer)
        plot_error_against_time(ratios, means("everyday", "fit_cpu_s"), peer).savefig(DOCS / PLOT, dpi=110)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", nargs="?", choices=PICKS)
    parser.add_argument("runs", nargs="*", type=Path, help="the --out of each run")
    args = parser.parse_args(argv)
    if args.suite and not args.runs:
        parser.error(f"Name the run to take {args.suite} from: the folder that was its --out.")
    try:
        for run in args.runs:
            scores.record(args.suite, run)
    except (InputError, OSError) as error:
        parser.error(str(error))
    publish()


if __name__ == "__main__":
    main()
