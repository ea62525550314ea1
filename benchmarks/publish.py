"""Write the figures and plots of docs/benchmarks.md and the README from the scores in benchmarks/scores.

    python benchmarks/publish.py                     # after a change to the scores
    python benchmarks/publish.py classic results/    # first take in a run of openml_benchmark.py

A run replaces the scores of its own models and seed on its own tables, and leaves the others.
"""

import argparse
import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import InputError
from harness.baselines import TIMES
from harness.plot import plot_error_against_time
from harness.summary import errors_of, geometric_mean, ratio_table, summarize
from harness.text import csv_cell, markdown_table
from public_tables.sources import SOURCES

SCORES = Path(__file__).with_name("scores")
DOCS = Path(__file__).parents[1] / "docs"
PAGES = DOCS / "benchmarks.md", DOCS.parent / "README.md"
RUN = ["table", "model", "seed"]

#: For each study, the name of its peer with the defaults, and of that stopped early.
PEERS = {
    "everyday": {"default": "catboost", "stopped": "catboost-stopped"},
    "classic": {"default": "catboost", "stopped": "catboost-stopped"},
    "workplace": {"default": "catboost-prepared", "stopped": "catboost-prepared-stopped"},
    "nested": {"default": "catboost", "stopped": "catboost-stopped"},
    "effort": {"default": "catboost"},
    "panels": {"default": "ets"},
    "survival": {"default": "cox"},
}
#: In these studies, models are compared with the best of several peers on each table.
BEST_OF = {"everyday": ["catboost", "catboost-stopped", "linear"], "survival": ["cox", "survival-forest"]}
PLOTS = {"classic": "error_vs_time.png", "effort": "effort.png"}


class Group(NamedTuple):
    studies: tuple[str, ...]
    set_aside: bool


SET_ASIDE = Group(("everyday", "classic"), True)
GROUPS = {
    "Set aside: everyday": Group(("everyday",), True),
    "Set aside: classic": Group(("classic",), True),
    "Tuned on: everyday": Group(("everyday",), False),
    "Tuned on: classic": Group(("classic",), False),
    "Tuned on: workplace": Group(("workplace",), False),
    "Tuned on: child rows": Group(("nested",), False),
}


def record(study: str, run: Path) -> None:
    results = pd.read_csv(run / "results.csv").rename(columns={"dataset": "table"})
    if failed := list(results["table"][results["status"] == "failed"].unique()):
        raise InputError(f"The run has failures on {', '.join(failed)}. Run it again until it has none.")
    results = results[results["status"] == "ok"]
    seeds = [json.loads(params).get("random_state", 0) for params in results["params"]]
    results = results.assign(seed=seeds, error=errors_of(results))
    new = results[[*RUN, "fold", "error", *TIMES, "fit_s", "versions"]].set_index(RUN)
    path = SCORES / f"{study}.csv"
    kept = pd.read_csv(path).set_index(RUN) if path.exists() else new
    scores = pd.concat([kept[~kept.index.isin(new.index)], new]).reset_index().sort_values([*RUN, "fold"])
    scores = scores.round(dict.fromkeys(TIMES, 4)).map(csv_cell)
    scores.to_csv(path, index=False, float_format="%.6g")


def means(study: str, column: str) -> pd.DataFrame:
    """Over the seeds and the folds: a row for each table, and a column for each model."""
    scores = pd.read_csv(SCORES / f"{study}.csv")
    if column in TIMES:
        scores = scores[scores["seed"] == 0]  # That is the one run that has every model, side by side.
    return scores.groupby(["table", "model"])[column].mean().unstack()


def against(group: Group, peer: str, column: str = "error") -> pd.Series:
    """For each table of the group, our mean over that of the "default" or the "stopped" CatBoost."""
    of_studies = {study: means(study, column) for study in group.studies}
    ratios = pd.concat(mean["npt"] / mean[PEERS[study][peer]] for study, mean in of_studies.items())
    return ratios[[SOURCES[name].set_aside == group.set_aside for name in ratios.index]]


def wins(ratios: pd.Series) -> str:
    return f"{(ratios < 1).sum()} of {ratios.count()}"


def summary(ratios: pd.Series) -> list[str]:
    figures = geometric_mean(ratios), ratios.median(), ratios.max()
    return [wins(ratios), *(f"{figure:.3f}" for figure in figures)]


SUMMARY = ["Wins", "Geometric mean", "Median", "Worst"]


def headline() -> str:
    def cells(group: Group, peer: str) -> list[str]:
        errors, times = against(group, peer), against(group, peer, "fit_cpu_s")
        return [f"{geometric_mean(errors):.3f} (wins {wins(errors)})", f"{times.median():.1f}"]

    lines = [[name, *cells(group, "stopped"), *cells(group, "default")] for name, group in GROUPS.items()]
    header = ["Tables", "Error ÷ stopped", "Time ÷ stopped", "Error ÷ default", "Time ÷ default"]
    return markdown_table(header, lines)


def by_group(peer: str) -> str:
    lines = [
        [name, *summary(against(group, peer)), f"{against(group, peer, 'fit_cpu_s').median():.1f}"]
        for name, group in GROUPS.items()
    ]
    return markdown_table(["Tables", *SUMMARY, "Fit time"], lines)


def ratios(study: str) -> pd.DataFrame:
    """Each model's error over the default peer's, or over the best peer's."""
    errors = means(study, "error")
    if study in BEST_OF:
        return errors.div(errors[BEST_OF[study]].min(axis=1), axis=0)
    return ratio_table(errors, PEERS[study]["default"])


def by_model(study: str) -> str:
    errors, seconds, reference = ratios(study), means(study, "fit_cpu_s"), PEERS[study]["default"]
    times = seconds.div(seconds[reference], axis=0).median().map("{:.2f}".format).replace("nan", "–")
    models = [model for model in summarize(errors).index if model != reference or study in BEST_OF]
    lines = [[model, *summary(errors[model]), times[model]] for model in models]
    return markdown_table(["Model", *SUMMARY, "Fit time"], lines)


def by_table(study: str) -> str:
    errors, seconds = means(study, "error"), means(study, "fit_cpu_s")
    peers = [PEERS[study][peer] for peer in ("stopped", "default")]
    lines = [
        [
            name + " (set aside)" * SOURCES[name].set_aside,
            np.format_float_positional(errors.loc[name, "npt"], 4, fractional=False, trim="-"),
            *(f"{errors.loc[name, 'npt'] / errors.loc[name, peer]:.3f}" for peer in peers),
            " / ".join(f"{seconds.loc[name, model]:.1f}" for model in ("npt", *peers)),
            SOURCES[name].credit,
        ]
        for name in (errors["npt"] / errors[peers[0]]).sort_values().index
    ]
    header = ["Table", "Our error", "÷ stopped", "÷ default", "Seconds: ours / stopped / default", "From"]
    return markdown_table(header, lines)


TABLES: dict[str, Callable[[], str]] = {
    "headline": headline,
    **{peer: partial(by_group, peer) for peer in ("stopped", "default")},
    **{f"{study}_models": partial(by_model, study) for study in PEERS},
    **{study: partial(by_table, study) for study in PEERS if "stopped" in PEERS[study]},
}

#: These figures stand within a sentence.
FIGURES: dict[str, Callable[[], str]] = {
    "wins_stopped": lambda: wins(against(SET_ASIDE, "stopped")),
    "gain_stopped": lambda: f"{1 - geometric_mean(against(SET_ASIDE, 'stopped')):.1%}",
    "gain_default": lambda: f"{1 - geometric_mean(against(SET_ASIDE, 'default')):.1%}",
    "fit_stopped": lambda: f"{against(SET_ASIDE, 'stopped', 'fit_cpu_s').median():.1f}",
    "fit_default": lambda: f"{against(SET_ASIDE, 'default', 'fit_cpu_s').median():.1f}",
    "predict_stopped": lambda: f"{against(SET_ASIDE, 'stopped', 'predict_cpu_s').median():.0f}",
    "predict_protein": lambda: f"{against(GROUPS['Tuned on: classic'], 'default', TIMES[1])['protein']:.0f}",
}


def fill(page: str) -> str:
    """Each table or figure stands between `<!-- scores: NAME -->` and `<!-- end -->`."""

    def written(match: re.Match[str]) -> str:
        start, name, end = match.groups()
        return start + (FIGURES[name]() if name in FIGURES else f"\n\n{TABLES[name]()}\n\n") + end

    return re.sub(r"(<!-- scores: (\w+) -->).*?(<!-- end -->)", written, page, flags=re.DOTALL)


def publish() -> None:
    for page in PAGES:
        page.write_text(fill(page.read_text(encoding="utf-8")), encoding="utf-8")
    for study, name in PLOTS.items():
        seconds = means(study, "fit_cpu_s").dropna(axis=1)
        figure = plot_error_against_time(ratios(study)[seconds.columns], seconds, PEERS[study]["default"])
        figure.savefig(DOCS / "images" / name, dpi=110)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", nargs="?", choices=PEERS)
    parser.add_argument("run", nargs="?", type=Path, help="the --out of the run")
    args = parser.parse_args(argv)
    if args.study and not args.run:
        parser.error(f"Name the run to take {args.study} from: the folder that was its --out.")
    try:
        if args.study:
            record(args.study, args.run)
    except (InputError, OSError) as error:
        parser.error(str(error))
    publish()


if __name__ == "__main__":
    main()
