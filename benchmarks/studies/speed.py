"""The time, the arithmetic and the operations of a training step."""

import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from harness.study import Rows, Split, study
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode


@study("concrete,spambase,california_housing")
def step(split: Split) -> Rows:
    """The time and arithmetic of a training step, beside the core's peak on one large product."""

    def cost(n_steps: int) -> np.ndarray:
        model = split.npt(max_steps=n_steps, validation_fraction=0)
        with FlopCounterMode(display=False) as counter:
            model.fit(split.X_train, split.y_train)
        return np.array(
            [counter.get_total_flops(), median_seconds(partial(model.fit, split.X_train, split.y_train), 3)]
        )

    flops, seconds = (cost(120) - cost(20)) / 100  # The difference leaves out all but the steps.
    square = torch.randn(1024, 1024)
    peak = 2 * 1024**3 / median_seconds(lambda: square @ square, 9)
    yield {"ms": 1000 * seconds, "MFLOP": flops / 1e6, "share of the peak": flops / seconds / peak}


def median_seconds(call: Callable[[], Any], repeats: int) -> float:
    return statistics.median(timeit.repeat(call, timer=time.process_time, number=1, repeat=repeats))


@study("concrete")
def operations(split: Split) -> Rows:
    """How many operations a training step launches. Views launch nothing, and are not counted."""

    class Count(TorchDispatchMode):
        total = 0

        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            self.total += not function.is_view
            return function(*args, **kwargs or {})

    def count(**params: Any) -> int:
        with Count() as counter:
            split.fit(validation_fraction=0, **params)
        return counter.total

    for params in {"architecture": "compact"}, {"architecture": "paper", "optimizer": "lamb"}:
        in_20_steps = count(max_steps=40, **params) - count(max_steps=20, **params)
        yield {"architecture": params["architecture"], "operations": in_20_steps // 20}
