"""Attention between datapoints (ABD): a row reads other rows (Kossen et al., 2021, section 2.4).

`h` is each row's vector: (members, rows, width). `bias` is the log of each row's weight in the context.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..nn._blocks import ISAB, MAB
from ..nn._layers import Linear, full_precision
from .distance import KEY_WIDTH, OUT_OF_REACH, attend_by_distance
from .layers import FeedForward
from .network import Size

VOTE_FLOOR = 0.25


class Memory(NamedTuple):
    """What one of the paper's layers keeps of the context."""

    keys_values: Tensor
    extra: Tensor  # the context's bias, or with inducing points their attention over the context


class SelfAttentionABD(nn.Module):
    """The paper's: self-attention over the flattened rows."""

    def __init__(self, width: int, size: Size) -> None:
        super().__init__()
        self.block = MAB(width, size.n_heads, norm="pre", dropout=size.dropout, _members=size.members)
        with torch.no_grad():  # keys start equal to queries, so that similar rows meet from the first step
            self.block.key_value.weight[..., :width] = self.block.query.weight.mul_(2)

    def forward(self, h: Tensor, bias: Tensor) -> tuple[Tensor, Memory]:
        memory = self.block._memorise(h)
        own = _self_only(h.shape[1], h) & bias.isinf()[:, None]
        return self.block._read(h, memory, bias[:, None].masked_fill(own, 0)), Memory(memory, bias)

    def read(self, h: Tensor, memory: Memory) -> Tensor:
        members, rows, _ = h.shape
        own = h.new_zeros(members, rows, rows).masked_fill(~_self_only(rows, h), -math.inf)
        mask = torch.cat([memory.extra[:, None].expand(-1, rows, -1), own], 2)
        return self.block._read(h, torch.cat([memory.keys_values, self.block._memorise(h)], 1), mask)

    def weights(self, h: Tensor, memory: Memory) -> Tensor:
        return self.block._weights(h, memory.keys_values, memory.extra[:, None])


class InducedABD(nn.Module):
    """The paper's at a cost linear in the rows: an ISAB, whose inducing points summarise the context."""

    def __init__(self, width: int, size: Size, n_inducing: int) -> None:
        super().__init__()
        self.isab = ISAB(
            width, size.n_heads, n_inducing, norm="pre", dropout=size.dropout, _members=size.members
        )

    def forward(self, h: Tensor, bias: Tensor) -> tuple[Tensor, Memory]:
        inducing, rows = self.isab.inducing(len(h)), self.isab.summarise._memorise(h)
        summary = self.isab.summarise._read(inducing, rows, bias[:, None])
        shares = (
            h.new_empty(0) if self.training else self.isab.summarise._weights(inducing, rows, bias[:, None])
        )
        memory = Memory(self.isab.block._memorise(summary), shares)
        return self.read(h, memory), memory

    def read(self, h: Tensor, memory: Memory) -> Tensor:
        return self.isab.block._read(h, memory.keys_values, None)

    def weights(self, h: Tensor, memory: Memory) -> Tensor:
        return self.isab.block._weights(h, memory.keys_values) @ memory.extra


class DistanceABD(nn.Module):
    """The compact one: attention by distance, with one map for queries and keys as in TabR, then an MLP."""

    def __init__(self, n_values: int, width: int, size: Size, log_vote: bool = False) -> None:
        super().__init__()
        self.n_values, self.log_vote = n_values, log_vote
        self.key = Linear(size.members, width, KEY_WIDTH, gain=1.0)
        self.read = Linear(size.members, KEY_WIDTH + n_values, width, gain=1.0)
        self.feed_forward = FeedForward(width, size)

    def keys(self, h: Tensor) -> Tensor:
        with full_precision(h):
            return self.key(h)

    def forward(
        self,
        h: Tensor,
        queries: Tensor,
        memory: Tensor,
        values: Tensor | None,
        allowed: Tensor | None,
        dropout_scale: float = 0.0,
    ) -> tuple[Tensor, Tensor]:
        """The new state, and the vote: each value's mean over those of the rows read that show it.

        `values` holds the context's values, 0 where hidden, then a 1 where they show.
        """
        if values is not None:
            memory = torch.cat([memory, values.expand(len(h), -1, -1)], -1)
        with full_precision(h):
            mean = attend_by_distance(queries, memory, allowed)
            # A row whose keys are all out of reach reads nothing, and passes on no gradient.
            if self.training:
                mean = mean * (mean[..., KEY_WIDTH : KEY_WIDTH + 1] > OUT_OF_REACH / 2)
            near, _, sums, shares = mean.tensor_split(
                [KEY_WIDTH, KEY_WIDTH + 1, KEY_WIDTH + 1 + self.n_values], -1
            )
            vote = sums / shares.clamp(min=1e-10)
            if self.log_vote:  # 0 at the mean, which is 1. The floor is for rows that read only zeros
                vote = (VOTE_FLOOR + (1 - VOTE_FLOOR) * vote.clamp(min=0)).log()
            h = h + self.read(torch.cat([queries - near, vote], -1))
        return self.feed_forward(h, dropout_scale), vote


def _self_only(rows: int, like: Tensor) -> Tensor:
    """(rows, rows): True on the diagonal."""
    return torch.eye(rows, dtype=torch.bool, device=like.device)
