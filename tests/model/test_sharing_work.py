"""The threads among which a call shares its work."""

import threading

import pytest

from npt_sklearn._threads import in_threads, using_threads


def test_an_error_in_another_thread_reaches_the_caller():
    caller, both_began = threading.current_thread(), threading.Barrier(2)

    def fail_in_the_other(item):
        both_began.wait(timeout=60)
        if threading.current_thread() is not caller:
            raise ZeroDivisionError(item)

    with using_threads(2), pytest.raises(ZeroDivisionError):
        in_threads(fail_in_the_other, range(2))
