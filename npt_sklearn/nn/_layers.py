"""Ordinary layers for an ensemble that lives in stacked tensors.

Every parameter has a leading `members` axis. A layer cuts the leading axis of its input into that many
equal parts, one for each member, so with one member it takes input of any shape.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_generator: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)


@contextmanager
def drawing_from(generator: torch.Generator | None) -> Iterator[None]:
    """Take initial weights and dropout masks from `generator`, since all threads share the global one."""
    token = _generator.set(generator)
    try:
        yield
    finally:
        _generator.reset(token)


def normal(*shape: int, std: float) -> Tensor:
    empty = torch.empty(shape)
    return empty if empty.is_meta else empty.normal_(0, std, generator=_generator.get())


def uniform(*shape: int, device: torch.device | None = None) -> Tensor:
    return torch.rand(shape, generator=_generator.get(), device=device)


def full_precision(like: Tensor) -> AbstractContextManager[Any]:
    """Suspend mixed precision: bfloat16 has too few digits to tell near neighbours apart."""
    if like.is_meta or not torch.is_autocast_enabled(like.device.type):
        return nullcontext()
    return torch.autocast(like.device.type, enabled=False)


class Linear(nn.Module):
    """An affine map for each member. `gain` is the output's initial scale for input of unit scale."""

    def __init__(self, members: int, n_in: int, n_out: int, gain: float = 3**-0.5) -> None:
        super().__init__()
        self.weight = nn.Parameter(normal(members, n_in, n_out, std=gain / math.sqrt(max(n_in, 1))))
        self.bias = nn.Parameter(torch.zeros(members, 1, n_out))

    def forward(self, x: Tensor) -> Tensor:
        members, n_in, n_out = self.weight.shape
        if x.ndim == 3 and len(x) == members:  # a reshape that changes nothing would still cost its time
            return torch.baddbmm(self.bias, x, self.weight)
        stacked = x.reshape(members, math.prod(x.shape[:-1]) // members, n_in)
        return torch.baddbmm(self.bias, stacked, self.weight).view(*x.shape[:-1], n_out)


class LayerNorm(nn.Module):
    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(members, 1, width))
        self.bias = nn.Parameter(torch.zeros(members, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        members, _, width = self.scale.shape
        normed = F.layer_norm(x, (width,)).reshape(members, -1, width)
        return torch.addcmul(self.bias, normed, self.scale).view(x.shape)


class Dropout(nn.Module):
    """Dropout that honours `drawing_from`."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        return x * (uniform(*x.shape, device=x.device) >= self.rate) / (1 - self.rate)
