"""Gather the datasets of a run, keeping account of those that fail or are filtered out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from . import InputError, describe, log
from .columns import as_times
from .datasets import Dataset
from .local import find_tables, load_table


@dataclass(frozen=True)
class Filters:
    names: Sequence[str] = ()
    max_rows: int | None = None
    max_features: int | None = None

    def wants(self, name: str) -> bool:
        return not self.names or name in self.names

    def objection(self, rows: int, features: int) -> str | None:
        """Why a table of this size is left out, if it is."""
        if self.max_rows is not None and rows > self.max_rows:
            return f"{rows} rows, above --max-rows"
        if self.max_features is not None and features > self.max_features:
            return f"{features} features, above --max-features"
        return None

    def check_names(self, known: Sequence[str]) -> None:
        if unknown := [name for name in self.names if name not in known]:
            raise InputError(f"--datasets: found no {', '.join(unknown)}. Choose from: {', '.join(known)}.")


@dataclass
class Selection:
    """``failed`` and ``skipped`` give a reason for each name."""

    datasets: list[Dataset] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def split_last(self, names: Sequence[str] | None, time: str | int | None = None) -> None:
        """Cut the datasets with these names, or all, by the column `time` or else by their rows' order."""
        known = [*(dataset.name for dataset in self.datasets), *self.failed, *self.skipped]
        if unknown := [name for name in names or () if name not in known]:
            raise InputError(
                f"--time-ordered: {', '.join(unknown)} is not in this run, of: {', '.join(known)}."
            )
        datasets, self.datasets = self.datasets, []
        for dataset in datasets:
            if (
                names is None or dataset.name in names
            ) and dataset.task != "panel":  # A panel is cut already.
                self.add(dataset.name, partial(_cut_by_time, dataset, time), Filters())
            else:
                self.datasets.append(dataset)

    def fail(self, name: str, error: Exception) -> None:
        self.failed[name] = describe(error)
        log.error("%s could not be loaded: %s", name, self.failed[name])

    def add(self, name: str, load: Callable[[], Dataset], filters: Filters) -> None:
        try:
            dataset = replace(load(), name=name)
        except Exception as error:
            self.fail(name, error)
            return
        if objection := filters.objection(*dataset.X.shape):
            self.skipped[name] = objection
        else:
            self.datasets.append(dataset)


def _cut_by_time(dataset: Dataset, time: str | int | None) -> Dataset:
    if time is None:
        return dataset.split_last()
    name = dataset.X.columns[time] if isinstance(time, int) else time
    if name not in dataset.X:
        raise InputError(f"There is no column {name!r}. Set time_feature to one of: {', '.join(dataset.X)}.")
    return dataset.split_last(as_times(dataset.X[name]))


def from_folder(folder: Path, filters: Filters, **columns: str | None) -> Selection:
    """`columns` are the arguments of `load_table` that name the target, the groups and the weights."""
    tables = find_tables(folder)
    filters.check_names(list(tables))
    selection = Selection()
    for name, path in tables.items():
        if filters.wants(name):
            selection.add(name, partial(load_table, path, **columns), filters)
    return selection


def from_suite(suite: str, filters: Filters, timeout: float) -> Selection:
    from .openml_tasks import suite_tasks  # Importing openml creates folders in the user's home.

    try:
        task_ids = suite_tasks(suite, timeout)
    except Exception as error:
        selection = Selection()
        selection.fail(f"suite-{suite}", error)
        return selection
    return from_tasks(task_ids, filters, timeout)


def from_tasks(task_ids: Sequence[int], filters: Filters, timeout: float) -> Selection:
    from .openml_tasks import Task

    selection = Selection()
    tasks = []
    for task_id in tqdm(dict.fromkeys(task_ids), desc="Describing tasks", leave=False):
        try:
            tasks.append(Task(task_id, timeout))
        except Exception as error:
            selection.fail(f"task-{task_id}", error)
    names = [task.name for task in tasks]
    if not selection.failed:
        filters.check_names(names)
    elif filters.names and set(filters.names) <= set(names):
        selection.failed.clear()  # None of them was asked for.

    by_size = filters.max_rows is not None or filters.max_features is not None
    for task in tqdm([task for task in tasks if filters.wants(task.name)], desc="Loading data", leave=False):
        name = task.name if names.count(task.name) == 1 else f"{task.name}-task-{task.id}"
        if by_size and task.announced_size and (objection := filters.objection(*task.announced_size)):
            selection.skipped[name] = objection
        else:
            selection.add(name, task.load, filters)
    return selection
