"""OpenML tasks as datasets, through the ``openml`` client and around its traps."""

import json
import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import quote, urlparse

import numpy as np
import openml
import pandas as pd
import requests
from openml.tasks import TaskType
from urllib3 import HTTPConnectionPool

from . import InputError
from .datasets import Dataset, Fold, tidy_features, tidy_target
from .store import write_text

ATTEMPTS = 3


def configure(server: str | None, cache_dir: Path | None) -> None:
    """Point the client at a server and a cache. ``None`` keeps the client's own setting."""
    if server is not None:
        url = urlparse(server)
        if url.scheme not in ("http", "https") or not url.netloc:
            raise InputError(
                f"--server must be a URL like https://www.openml.org/api/v1/xml, not {server!r}."
            )
        openml.config.server = server.rstrip("/")
    if cache_dir is not None:
        openml.config.set_root_cache_directory(cache_dir.expanduser().resolve())
    openml.config.set_retry_policy("human", ATTEMPTS)
    logging.getLogger().addFilter(lambda record: "Received uncompressed" not in str(record.msg))


def suite_tasks(suite: str, timeout: float) -> list[int]:
    """The task ids of a suite. The client does not cache them, so that is done here."""
    saved = _cache() / "suites" / f"{quote(suite, safe='')}.json"
    if not saved.exists():
        with _guarded_requests(timeout):
            tasks = openml.study.get_suite(quote(suite, safe="")).tasks
        if not tasks:
            raise InputError(f"Suite {suite} has no tasks.")
        write_text(saved, json.dumps(tasks))
    return json.loads(saved.read_text())


class Task:
    """A task whose description is fetched at once, and whose data only by ``load``."""

    def __init__(self, task_id: int, timeout: float) -> None:
        self.id = task_id
        self.timeout = timeout
        with _guarded_requests(timeout):
            self._task: Any = openml.tasks.get_task(task_id)
            self._data: Any = self._task.get_dataset()
        self.name: str = self._data.name

    @cached_property
    def announced_size(self) -> tuple[int, int] | None:
        """Rows and features by the server's statistics, which can spare a large download."""
        try:
            with _guarded_requests(self.timeout):
                rows, columns = (
                    self._data.qualities[f"NumberOf{what}"] for what in ("Instances", "Features")
                )
            unused = {
                self._task.target_name,
                self._data.row_id_attribute,
                *(self._data.ignore_attribute or ()),
            }
            return int(rows), int(columns) - len(unused - {None})
        except Exception:  # the statistics are optional; the data itself will tell
            return None

    def load(self) -> Dataset:
        """The data, with the task's folds numbered on through its repeats."""
        kind = self._task.task_type_id
        if kind not in (TaskType.SUPERVISED_CLASSIFICATION, TaskType.SUPERVISED_REGRESSION):
            raise InputError(f"This is a {self._task.task_type} task, not classification or regression.")
        with _guarded_requests(self.timeout):
            try:
                return self._read()
            except (EOFError, pickle.UnpicklingError):
                # A kill can cut the client's pickles short. It rebuilds them from the downloads.
                for folder in (f"tasks/{self.id}", f"datasets/{self._data.id}"):
                    for path in (_cache() / folder).glob("*.pkl*"):
                        path.unlink()
                self._data = self._task.get_dataset()
                return self._read()

    def _read(self) -> Dataset:
        with mock.patch("pandas.factorize", _factorize_lists_too):
            X, y, nominal, _ = self._data.get_data(target=self._task.target_name)
        if any(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes):
            columns = zip(X.items(), nominal, strict=True)
            X = pd.DataFrame({name: _dense(column, is_nominal) for (name, column), is_nominal in columns})
            y = _dense(y, False)
        repeats, n_folds, _ = self._task.get_split_dimensions()
        folds = [
            Fold(*self._task.get_train_test_split_indices(repeat=repeat, fold=fold))
            for repeat in range(repeats)
            for fold in range(n_folds)
        ]
        if not all(len(rows) and rows.max() < len(X) for fold in folds for rows in fold):
            raise InputError(
                f"The splits do not fit the {len(X)} rows of the data. A download may have been cut short: "
                f"delete tasks/{self.id} and datasets/{self._data.id} in {_cache()}."
            )
        y = tidy_target(y, classification=self._task.task_type_id == TaskType.SUPERVISED_CLASSIFICATION)
        return Dataset(self.name, tidy_features(X), y, folds, self.id)


def _factorize_lists_too(values: Any, *args: Any, _factorize: Any = pd.factorize, **kwargs: Any) -> Any:
    """The client passes the levels of a sparse data set as a list, which pandas 3 refuses."""
    return _factorize(np.array(values) if isinstance(values, list) else values, *args, **kwargs)


def _dense(column: pd.Series, nominal: bool) -> pd.Series:
    """What a sparse data set leaves out is 0, though pandas 3.0 takes it for a gap. Levels come as codes."""
    if isinstance(column.array, pd.arrays.SparseArray):
        zeros = pd.arrays.SparseArray(column.array.sp_values, column.array.sp_index, fill_value=0)
        column = pd.Series(zeros.to_dense(), name=column.name)
    return column.astype("Int64").astype("category") if nominal else column


def _cache() -> Path:
    return Path(openml.config.get_cache_directory())


@contextmanager
def _guarded_requests(timeout: float) -> Iterator[None]:
    """Give the client a timeout, which it has no setting for, and plain words for a server's failure.

    Its API calls and its parquet downloads use different libraries, which meet in urllib3.
    """
    urlopen = HTTPConnectionPool.urlopen
    status = 0

    def urlopen_in_time(*args: Any, **kwargs: Any) -> Any:
        nonlocal status
        status = 0
        kwargs["timeout"] = timeout
        response = urlopen(*args, **kwargs)
        status = response.status
        return response

    try:
        with mock.patch.object(HTTPConnectionPool, "urlopen", urlopen_in_time):
            yield
    except requests.Timeout as error:
        raise TimeoutError(
            f"The server was silent for {timeout:g} s. Try again, or raise --timeout."
        ) from error
    except requests.ConnectionError as error:
        # The exception's own text holds the URL, and with it the user's API key.
        raise ConnectionError(
            "The connection to the server failed, and the cache lacks this item."
        ) from error
    except Exception as error:
        if status >= 500:  # the client reports an HTML error page as KeyError('oml:error')
            raise ConnectionError(f"The server answered with status {status}. Try again later.") from error
        raise
