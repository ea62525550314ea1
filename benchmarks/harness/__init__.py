"""The parts of the benchmark script, for other scripts to import too.

``local`` and ``openml_tasks`` give datasets, ``models`` names the estimators, ``fitting`` scores one
model on one fold, ``runner`` does so for many with the help of ``store`` and ``cluster``, and
``summary``, ``report`` and ``plot`` present the results. ``scores`` keeps those that the docs publish.
"""

import logging

log = logging.getLogger(__name__)


class InputError(ValueError):
    """A file or an option cannot be used. The message names the cause and the fix."""


def describe(error: BaseException) -> str:
    """One line about an exception, for the results and the report."""
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text[:500]}"
