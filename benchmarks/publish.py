"""Make the tables and plots of docs/benchmarks.md and the README from the scores in benchmarks/scores.

    python benchmarks/publish.py                     # after a change to the scores
    python benchmarks/publish.py classic results/    # first take in a run of openml_benchmark.py

A run replaces the scores of its own models on its own tables, and leaves the others.
"""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
from harness import InputError
from harness.baselines import KEY, TIMES
from harness.plot import plot_error_against_time
from harness.summary import ratio_table, summarize
from harness.text import csv_cell, markdown_table
from public_tables.sources import SOURCES

SCORES = Path(__file__).with_name("scores")
DOCS = Path(__file__).parents[1] / "docs"
PAGES = DOCS / "benchmarks.md", DOCS.parent / "README.md"
REFERENCES = {
    "everyday": "catboost",
    "classic": "catboost",
    "workplace": "catboost-prepared",
    "effort": "catboost",
}
EVERYDAY_PEERS = ["catboost", "catboost-stopped", "linear"]
PLOTS = {"classic": "error_vs_time.png", "effort": "effort.png"}


def record(study: str, run: Path) -> None:
    results = pd.read_csv(run / "results.csv").rename(columns={"dataset": "table"})
    if failed := list(results["table"][results["status"] == "failed"].unique()):
        raise InputError(f"The run has failures on {', '.join(failed)}. Run it again until it has none.")
    results = results[results["status"] == "ok"].assign(error=results["log_loss"].fillna(results["rmse"]))
    kept = pd.read_csv(SCORES / f"{study}.csv").set_index(KEY[:2])
    new = results[[*KEY, "error", *TIMES, "versions"]].set_index(KEY[:2])
    scores = pd.concat([kept[~kept.index.isin(new.index)], new]).reset_index().sort_values(KEY)
    scores = scores.round(dict.fromkeys(TIMES, 3)).map(csv_cell)
    scores.to_csv(SCORES / f"{study}.csv", index=False, float_format="%.6g")


def means(study: str, column: str) -> pd.DataFrame:
    """Over the folds: a row for each table, and a column for each model."""
    return pd.read_csv(SCORES / f"{study}.csv").groupby(KEY[:2])[column].mean().unstack()


def ratios(study: str) -> pd.DataFrame:
    """Over the reference's error or, on an everyday table, over that of its best peer."""
    errors = means(study, "error")
    if study == "everyday":
        return errors.div(errors[EVERYDAY_PEERS].min(axis=1), axis=0)
    return ratio_table(errors, REFERENCES[study])


def summary_line(study: str, model: str, tables: Sequence[str] | pd.Index) -> list[object]:
    row, seconds = summarize(ratios(study).loc[tables]).loc[model], means(study, "fit_cpu_s").loc[tables]
    time = seconds[model].sum() / seconds[REFERENCES[study]].sum()
    figures = (f"{row[name]:.3f}" for name in ("geometric_mean", "median", "worst"))
    return [f"{row.wins:.0f} of {row.datasets:.0f}", *figures, f"{time:.2f}" if time else "–"]


SUMMARY = ["Wins", "Geometric mean", "Median", "Worst", "Fit time"]


def headline() -> str:
    groups: dict[str, tuple[str, pd.Index]] = {}
    for study in "everyday", "classic":
        tables = ratios(study).index
        aside = tables[[SOURCES[name].set_aside for name in tables]]
        parts = {"all": tables, "tuned on": tables.difference(aside), "set aside": aside}
        groups |= {f"{study.title()}, {name}": (study, part) for name, part in parts.items()}
    groups["Workplace, tuned on"] = "workplace", ratios("workplace").index
    lines = [[name, *summary_line(study, "npt", tables)] for name, (study, tables) in groups.items()]
    return markdown_table(["Tables", *SUMMARY], lines)


def by_model(study: str, omit: Sequence[str] = ()) -> str:
    models = summarize(ratios(study)).index.drop(list(omit))
    lines = [[model, *summary_line(study, model, ratios(study).index)] for model in models]
    return markdown_table(["Model", *SUMMARY], lines)


def by_table(study: str) -> str:
    errors, seconds, reference = means(study, "error"), means(study, "fit_cpu_s"), REFERENCES[study]
    lines = [
        [
            *(name, f"{ratio:.3f}", f"{errors.loc[name, 'npt']:.6g}"),
            *(f"{seconds.loc[name, model]:.1f}" for model in ("npt", reference)),
            SOURCES[name].credit,
        ]
        for name, ratio in ratios(study)["npt"].sort_values().items()
    ]
    return markdown_table(["Table", "Ratio", "Our error", "Our fit, s", "CatBoost's, s", "From"], lines)


TABLES: dict[str, Callable[[], str]] = {
    "headline": headline,
    "peers": lambda: by_model("classic", omit=["npt", "catboost"]),
    "effort": lambda: by_model("effort", omit=["catboost"]),
    "everyday_models": lambda: by_model("everyday"),
    "everyday": lambda: by_table("everyday"),
    "classic": lambda: by_table("classic"),
    "workplace": lambda: by_table("workplace"),
}


def fill(page: str) -> str:
    """Each table stands between `<!-- scores: NAME -->` and `<!-- end -->`."""
    pattern = r"(<!-- scores: (\w+) -->).*?(<!-- end -->)"
    return re.sub(pattern, lambda m: "\n\n".join([m[1], TABLES[m[2]](), m[3]]), page, flags=re.DOTALL)


def publish() -> None:
    for page in PAGES:
        page.write_text(fill(page.read_text(encoding="utf-8")), encoding="utf-8")
    for study, name in PLOTS.items():
        seconds = means(study, "fit_cpu_s").dropna(axis=1)
        figure = plot_error_against_time(ratios(study)[seconds.columns], seconds, REFERENCES[study])
        figure.savefig(DOCS / "images" / name, dpi=110)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", nargs="?", choices=REFERENCES)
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
