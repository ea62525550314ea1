import gc
import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side; child processes inherit this

import pytest
import support
import torch

from npt_sklearn import _hardware
from npt_sklearn._fitting import start


def pytest_addoption(parser):
    """These show whether a test passes by luck. See docs/contributing.md."""
    parser.addoption("--seed", type=int, default=0, help="added to every estimator's random_state")
    parser.addoption(
        "--train-in", choices=["float32", "bfloat16"], help="as on a CPU without or with bfloat16"
    )


def pytest_configure(config):
    if offset := config.getoption("--seed"):
        real = start.check_random_state
        start.check_random_state = lambda seed: real(seed + offset if isinstance(seed, int) else seed)
    if precision := config.getoption("--train-in"):
        torch.cpu._is_avx512_bf16_supported = lambda: precision == "bfloat16"
        support.FIXED["precision"] = "auto"
        assert _hardware.Hardware.resolve("cpu", "auto", training=True).precision == precision


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The cases of a test with `slow_variants` are slow, except for the first."""
    met = set()
    for item in items:
        if item.get_closest_marker("slow_variants") and item.function in met:
            item.add_marker(pytest.mark.slow)
        met.add(item.function)


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all that the libraries have imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(params=["compact", pytest.param("paper", marks=pytest.mark.slow)], scope="session")
def architecture(request):
    return request.param
