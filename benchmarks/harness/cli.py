"""The command line."""

import argparse
import io
import logging
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from tqdm.contrib.logging import logging_redirect_tqdm

from . import InputError, cluster, log, runner, sources
from .baselines import read_baselines
from .fitting import Outcome
from .jobs import Job
from .model_names import parse_models, parse_params
from .models import BUILT_IN, Model
from .report import REPORT, write_report
from .store import Store
from .versions import versions_of


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 for success, 1 if a task or a fit failed, 2 for unusable options, 130 after Ctrl-C."""
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A console may lack the letters of a name.
    logging.basicConfig(format="%(message)s")
    try:
        with logging_redirect_tqdm():
            return _benchmark(args)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes the run.", file=sys.stderr)
        return 130


def _benchmark(args: argparse.Namespace) -> int:
    baselines = read_baselines(args.baselines) if args.baselines else None
    stored = [] if baselines is None else list(baselines["model"].unique())
    models = _models(args, stored)
    names = list(dict.fromkeys([model.name for model in models] + stored))
    if args.reference not in (None, *names):
        raise InputError(f"--reference {args.reference} is not in this run. Choose from: {', '.join(names)}.")

    selection = _select(args)
    if args.split == "last" or args.time_ordered:
        selection.split_last(None if args.split == "last" else args.time_ordered, _time_feature(models))
    todo = runner.plan(selection, models, max_folds=args.max_folds, threads=args.threads, baselines=baselines)
    if not todo.jobs and not todo.rows:
        reasons = "".join(f" {name}: {reason}." for name, reason in selection.skipped.items())
        raise InputError(f"Nothing to run: no dataset passes the filters and suits the models.{reasons}")
    if stored and not any(row["status"] == "baseline" for row in todo.rows):
        log.warning("%s covers none of these datasets.", args.baselines)
    store = Store(args.out)
    results = runner.run(todo, store, partial(_execute, args), save_predictions=args.save_predictions)

    print(write_report(results, args.reference or _reference(results, models), selection.skipped, args.out))
    print(f"\nWrote {store.results} and {args.out / REPORT}.")
    if failures := int((results["status"] == "failed").sum()):
        print(f"{failures} of {len(results)} results failed. The same command retries them.", file=sys.stderr)
    return 1 if failures else 0


def _models(args: argparse.Namespace, stored: Sequence[str]) -> list[Model]:
    params = parse_params(args.param)
    if args.max_time is not None:
        params["max_time"] = args.max_time
    if args.semi_supervised:
        params["semi_supervised"] = True
    models = parse_models(args.models, params)
    if args.seed is not None:
        models = [model.with_seed(args.seed) for model in models]
    if params and not any(model.is_ours for model in models):
        log.warning("Only the npt models take %s. For others, write 'hgb(max_iter=50)'.", ", ".join(params))
    for model in models:
        if model.is_ours or model.name not in stored:
            model.check()
            versions_of(model, True)  # Hash the source now, since it may be edited while the data loads.
    return models


def _time_feature(models: Sequence[Model]) -> str | int | None:
    """The column that our models are told is the time. All models are then tested on its last part."""
    named = {model.params.get("time_feature") for model in models if model.is_ours} - {None, "auto"}
    if len(named) > 1:
        raise InputError("The models differ in time_feature, but share one split. Run them one by one.")
    return next(iter(named), None)


def _reference(results: pd.DataFrame, models: Sequence[Model]) -> str:
    """Prepared CatBoost, CatBoost, the first peer, or ours; and each on the first of `--threads`."""
    ours = [model.name for model in models if model.is_ours]
    return min(
        results["model"].unique(),
        key=lambda name: (
            name.endswith(" threads"),
            name != "catboost-prepared",
            name != "catboost",
            name in ours,
        ),
    )


def _select(args: argparse.Namespace) -> sources.Selection:
    filters = sources.Filters(args.datasets, args.max_rows, args.max_features)
    columns = {"target": args.target, "groups": args.groups, "weights": args.weights}
    if args.data_dir is not None:
        return sources.from_folder(args.data_dir, filters, **columns)
    if any(columns.values()):
        raise InputError("--target, --groups and --weights are for --data-dir. An OpenML task sets its own.")
    from .openml_tasks import configure

    configure(args.server, args.cache_dir)
    if args.suite is not None:
        return sources.from_suite(args.suite, filters, args.timeout)
    return sources.from_tasks(args.tasks, filters, args.timeout)


def _execute(args: argparse.Namespace, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome | str]]:
    gpus = cluster.visible_gpus()
    n_workers = args.jobs or max(1, len(gpus))
    if args.scheduler is not None:
        connection = cluster.remote_client(args.scheduler, args.timeout)
    elif n_workers > 1:
        connection = cluster.local_client(min(n_workers, len(jobs)), gpus)
    else:
        yield from runner.run_here(jobs)
        return
    with connection as client:
        yield from cluster.run_on(client, jobs)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Compare the NPT estimators with their peers. See docs/benchmark-script.md.",
        allow_abbrev=False,
    )
    count, seconds = _positive(int), _positive(float)

    group = parser.add_argument_group("data")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--suite", help="OpenML suite id or alias: 99 is CC18, 353 CTR23, 457 TabArena")
    add("--tasks", type=_task_ids, metavar="ID,...", help="OpenML task ids")
    add("--data-dir", type=Path, metavar="DIR", help="a folder of parquet and CSV tables")
    add = group.add_argument
    add("--target", metavar="COLUMN", help="of local tables (default: `target`, or else the last column)")
    add("--groups", metavar="COLUMN", help="of local tables: a fold keeps the rows of a group together")
    add("--weights", metavar="COLUMN", help="of local tables: each row's weight, in training and scoring")
    add("--server", metavar="URL", help="the base URL of the OpenML API")
    add("--cache-dir", type=Path, metavar="DIR", help="the OpenML cache; a filled one works offline")
    add(
        "--timeout",
        type=seconds,
        default=60,
        metavar="SECONDS",
        help="wait for a silent server (default: 60)",
    )
    add("--datasets", type=_items, default=(), metavar="NAME,...", help="only these datasets")
    add("--max-rows", type=count, metavar="N", help="skip datasets with more rows")
    add("--max-features", type=count, metavar="N", help="skip datasets with more features")
    add("--split", choices=("folds", "last"), default="folds", help="last: score the last fifth of the rows")
    add("--time-ordered", type=_items, default=(), metavar="NAME,...", help="--split last for these alone")
    add("--max-folds", type=count, metavar="N", help="score only the first N folds")

    add = parser.add_argument_group("models").add_argument
    choices = f"{', '.join(BUILT_IN)}, package:Class, or a variant such as 'npt(transductive=False)'"
    add("--models", default="npt,hgb", metavar="MODEL,...", help=f"{choices} (default: npt,hgb)")
    add("--param", action="append", default=[], metavar="NAME=VALUE", help="for the npt models; repeatable")
    add("--max-time", type=seconds, metavar="SECONDS", help="cap each fit of the npt models")
    add("--semi-supervised", action="store_true", help="give the npt models the test features in fit")
    add("--seed", type=_seed, metavar="N", help="each model's random_state; the folds stay (default: 0)")

    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="(default: results)")
    add("--reference", metavar="MODEL", help="divide by its errors (default: a CatBoost, or the first peer)")
    add("--baselines", type=Path, metavar="FILE", help="take the peers' errors from this CSV file")
    add("--save-predictions", action="store_true", help="keep the prediction for each test row")

    group = parser.add_argument_group("scale")
    each = "for each fit: a number, `default` for each library's own, or several (default: 1)"
    group.add_argument("--threads", type=_threads, default=[1], metavar="N,...", help=each)
    add = group.add_mutually_exclusive_group().add_argument
    add("--jobs", type=count, metavar="N", help="fits at a time on this machine (default: 1, or one per GPU)")
    add("--scheduler", metavar="ADDRESS", help="run the fits on this dask.distributed cluster")
    return parser


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return kind(text)

    return positive_number


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0, not {text!r}")
    return int(text)


def _threads(text: str) -> list[int | None]:
    counts = (None if item == "default" else int(_positive(int)(item)) for item in _items(text))
    return list(dict.fromkeys(counts))


def _items(text: str) -> list[str]:
    if items := [item.strip() for item in text.split(",") if item.strip()]:
        return items
    raise argparse.ArgumentTypeError("the list is empty")


def _task_ids(text: str) -> list[int]:
    if not all(item.isdecimal() for item in _items(text)):
        raise argparse.ArgumentTypeError(f"expected task numbers such as 31,3917, not {text!r}")
    return [int(item) for item in _items(text)]
