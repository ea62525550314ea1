import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side; child processes inherit this

import pytest
import torch


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(params=["compact", "paper"], scope="session")
def architecture(request):
    return request.param
