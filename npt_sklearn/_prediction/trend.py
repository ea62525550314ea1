"""A steady trend of the target in time, which is taken out of the labels and put back into the answers."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .._networks.rows import Rows


@dataclass(frozen=True, eq=False)
class Trend:
    """It is linear in a z-score, and so ends where that does: nearly a training span beyond the last date."""

    number: int  # which of the encoded numbers is the time
    slopes: np.ndarray  # (targets,)
    in_logs: bool
    limits: np.ndarray  # (2,): the network sees the time's robust value only within these

    def take_out(self, rows: Rows) -> Rows:
        line, numbers = self._line(rows.numbers), rows.numbers.clone()
        numbers[:, self.number, 1].clamp_(*self.limits.tolist())
        return replace(
            rows, numbers=numbers, labels=rows.labels / line.exp() if self.in_logs else rows.labels - line
        )

    def put_back(self, answers: Tensor, numbers: Tensor) -> Tensor:
        """`answers` is (..., rows, targets), and `numbers` as in `Rows`."""
        line = self._line(numbers)
        return answers * line.exp() if self.in_logs else answers + line

    def _line(self, numbers: Tensor) -> Tensor:
        time = numbers[..., self.number, :1].nan_to_num()
        return time * torch.from_numpy(self.slopes).to(time)
