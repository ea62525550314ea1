"""Warnings that point at the user's own line, and errors that several modules raise."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_LIBRARIES = ("npt_sklearn", "sklearn", "skorch", "joblib", "contextlib", "functools")
_is_quiet = ContextVar("is_quiet", default=False)


class DataWarning(UserWarning):
    """The data is probably not read as it was meant. The message names the column, the doubt and the fix.

    A service can turn these into errors with ``warnings.simplefilter("error", DataWarning)``.
    """

    __module__ = "npt_sklearn"


@contextmanager
def quietly() -> Iterator[None]:
    """For work on a table whose warnings have been given already. Other threads still warn."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    if _is_quiet.get():
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        if frame.f_code.co_name == "partial_dependence":  # which holds a column at one value on purpose
            return
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_each(heading: str, findings: Sequence[str]) -> None:
    """One warning for all of them, and none if there are none."""
    if findings:
        warn("\n- ".join([heading, *findings]))


def unchangeable(names: str) -> ValueError:
    return ValueError(
        f"warm_start=True continues the fitted network, so {names} cannot change. "
        "Set it back, or set warm_start=False."
    )
