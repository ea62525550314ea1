"""Work out which fits a run needs, carry out those that are not stored, and store them."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
from tqdm import tqdm

from . import InputError, describe, log
from .baselines import baseline_rows
from .datasets import Dataset
from .fitting import Outcome
from .jobs import Job, attempt
from .models import Model
from .sources import Selection
from .store import COLUMNS, Row, Store
from .text import file_name
from .versions import versions_of

Executor = Callable[[Sequence[Job]], Iterable[tuple[Job, Outcome | str]]]


@dataclass
class Plan:
    """``rows`` are the results that need no fit: baselines, and failures that are known already."""

    jobs: list[Job] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)


def plan(
    selection: Selection,
    models: Sequence[Model],
    *,
    max_folds: int | None = None,
    threads: Sequence[int | None] = (1,),
    baselines: pd.DataFrame | None = None,
) -> Plan:
    result = Plan()
    if baselines is not None:  # Our own models are always fitted.
        ours = {model.name: f"{model.name} (baseline)" for model in models if model.is_ours}
        baselines = baselines.replace({"model": ours})
    for name, message in selection.failed.items():
        result.rows += [_failure(name, model, None, message) for model in models]
    for dataset in selection.datasets:
        folds = range(len(dataset.folds))[:max_folds]
        known = [] if baselines is None else baseline_rows(baselines, dataset, folds)
        result.rows += known
        for model in models:
            if not any(row["model"] == model.name for row in known):
                _plan_fits(result, dataset, model, folds, threads[0])
            for count in threads[1:]:
                named = replace(model, name=f"{model.name}, {count or 'default'} threads")
                _plan_fits(result, dataset, named, folds, count)
    return result


def _plan_fits(into: Plan, dataset: Dataset, model: Model, folds: range, threads: int | None) -> None:
    model = model.for_dataset(dataset)
    try:
        if model.handles(dataset):
            versions = versions_of(model, dataset.is_classification)
            into.jobs += [Job(dataset, model, fold, threads, versions) for fold in folds]
        else:
            log.warning("Skipping %s on %s, which is another kind of task.", model.name, dataset.name)
    except (InputError, ImportError) as error:  # A peer is not installed, and the baselines lack the table.
        into.rows += [_failure(dataset.name, model, fold, describe(error)) for fold in folds]


def run_here(jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome | str]]:
    """Carry the jobs out one by one, in this process."""
    return ((job, attempt(job)) for job in jobs)


def run(
    todo: Plan, store: Store, execute: Executor = run_here, *, save_predictions: bool = False
) -> pd.DataFrame:
    """The results of the plan, as in ``results.csv``. Failures are not kept, so a rerun retries them."""
    finished: dict[Job, Row] = {}
    for job in todo.jobs:
        row = store.load(job.key)
        if row is not None and (not save_predictions or store.has_predictions(row)):
            finished[job] = row | _identity(job)
    store.write_results([*finished.values(), *todo.rows])

    pending = [job for job in todo.jobs if job not in finished]
    with tqdm(total=len(todo.jobs), initial=len(finished), desc="Fitting", unit="fit") as progress:
        for job, outcome in execute(pending) if pending else ():
            finished[job] = _record(job, outcome, store, save_predictions)
            store.append_result(finished[job])
            progress.update()

    rows = [*(finished[job] for job in todo.jobs), *todo.rows]
    store.write_results(rows)
    return pd.DataFrame(rows).reindex(columns=COLUMNS)


def _record(job: Job, outcome: Outcome | str, store: Store, save_predictions: bool) -> Row:
    if isinstance(outcome, str):
        log.error("%s failed on %s, fold %d: %s", job.model.name, job.dataset.name, job.fold, outcome)
        return _identity(job) | _failure(job.dataset.name, job.model, job.fold, outcome)
    row = _identity(job) | {"status": "ok"} | outcome.measures
    if save_predictions:
        name = f"{file_name(job.dataset.name)}.{file_name(job.model.name)}.{job.fold}.{job.key[:12]}"
        row["predictions"] = store.save_predictions(name, outcome.predictions)
    store.save(job.key, row)
    return row


def _identity(job: Job) -> Row:
    return {
        "dataset": job.dataset.name,
        "model": job.model.name,
        "fold": job.fold,
        "task_id": job.dataset.task_id,
        "semi_supervised": job.model.semi_supervised,
        "params": json.dumps(job.params, default=repr),
        "versions": json.dumps(job.versions),
    }


def _failure(dataset: str, model: Model, fold: int | None, message: str) -> Row:
    return {"dataset": dataset, "model": model.name, "fold": fold, "status": "failed", "message": message}
