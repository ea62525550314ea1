"""Attention between datapoints (ABD): a row reads other rows (Kossen et al., 2021, section 2.4).

`h` is each row's vector: (members, rows, width). `bias` is the log of each row's weight in the context.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._frozen import KEY_WIDTH, OUT_OF_REACH
from ..nn._blocks import ISAB, MAB
from ..nn._layers import Linear, full_precision
from .layers import FeedForward
from .network import Constants, Size


class Memory(NamedTuple):
    """What one of the paper's layers keeps of the context."""

    keys_values: Tensor
    extra: Tensor  # the context's bias, or with inducing points their attention over the context


class SelfAttentionABD(nn.Module):
    """The paper's: self-attention over the flattened rows."""

    def __init__(self, width: int, size: Size) -> None:
        super().__init__()
        self.block = MAB(width, size.n_heads, **size.block_options)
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
        self.isab = ISAB(width, size.n_heads, n_inducing, **size.block_options)

    def forward(self, h: Tensor, bias: Tensor) -> tuple[Tensor, Memory]:
        summarise = self.isab.summarise
        inducing, rows = self.isab.inducing(len(h)), summarise._memorise(h)
        summary = summarise._read(inducing, rows, bias[:, None])
        shares = h.new_empty(0) if self.training else summarise._weights(inducing, rows, bias[:, None])
        memory = Memory(self.isab.block._memorise(summary), shares)
        return self.read(h, memory), memory

    def read(self, h: Tensor, memory: Memory) -> Tensor:
        return self.isab.block._read(h, memory.keys_values, None)

    def weights(self, h: Tensor, memory: Memory) -> Tensor:
        return self.isab.block._weights(h, memory.keys_values) @ memory.extra


class DistanceABD(nn.Module):
    """The compact one: attention by distance, with one map for queries and keys as in TabR, then an MLP."""

    def __init__(
        self, n_values: int, width: int, size: Size, read_vote: Callable[[Tensor], Tensor] | None = None
    ) -> None:
        super().__init__()
        self.n_values, self.read_vote = n_values, read_vote
        self.key = Linear(size.members, width, KEY_WIDTH, gain=1.0)
        self.read = Linear(size.members, KEY_WIDTH + n_values, width, gain=1.0)
        self.feed_forward = FeedForward(width, size)

    def keys(self, h: Tensor) -> Tensor:
        with full_precision(h):
            return self.key(h)

    def forward(
        self, h: Tensor, queries: Tensor, memory: Tensor, allowed: Tensor | None, dropout_scale: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """The new state, and the vote: each value's mean over those of the rows read that show it.

        After the keys and their bias, `memory` has any values: 0 where hidden, and then a 1 where they show.
        """
        with full_precision(h):
            mean = attend_by_distance(queries, memory, allowed)
            # A row whose keys are all out of reach reads nothing, and passes on no gradient.
            mean = mean * (mean[..., KEY_WIDTH : KEY_WIDTH + 1] > OUT_OF_REACH / 2)
            ends = [KEY_WIDTH, KEY_WIDTH + 1, KEY_WIDTH + 1 + self.n_values]
            near, _, sums, shares = mean.tensor_split(ends, -1)
            vote = sums / shares.clamp(min=1e-10)
            vote = self.read_vote(vote) if self.read_vote else vote
            h = h + self.read(torch.cat([queries - near, vote], -1))
        return self.feed_forward(h, dropout_scale), vote


class PeerAttention(nn.Module):
    """Adds to a row where its near peers lie: ``softmax(-‖qᵢ - qⱼ‖² / 2) q - qᵢ``, itself included.

    That is zero for a lone row and blind to distant junk, neither of which would hold if the peers shared
    one softmax with the context. `h` is (members, rows, width).
    """

    def __init__(self, members: int, width: int, constants: Constants) -> None:
        super().__init__()
        self.constants = constants
        self.key = Linear(members, width, KEY_WIDTH, gain=1.0)
        self.weight = nn.Parameter(torch.zeros(members, KEY_WIDTH, width))

    def in_groups(self, h: Tensor) -> Tensor:
        """For prediction: all rows, cut into consecutive groups."""
        size = self.constants.peer_group
        whole, rest = h.tensor_split([h.shape[1] // size * size], 1)
        terms = []
        if whole.shape[1]:
            terms.append(self._term(whole, h.new_ones(whole.shape[1] // size, size, size, dtype=torch.bool)))
        if rest.shape[1]:
            terms.append(self._term(rest))
        return h + torch.cat(terms, 1)

    def among(self, h: Tensor, peers: Tensor) -> Tensor:
        """For training, the rows at `peers` meet. Every other one goes without, to learn lone rows too."""
        if len(peers) == 0:
            return h
        return h.index_add(1, peers[::2], self._term(h[:, peers])[:, ::2].to(h.dtype))

    def _term(self, h: Tensor, allowed: Tensor | None = None) -> Tensor:
        with full_precision(h):
            keys = self.key(h.to(self.weight.dtype))
            near = attend_by_distance(keys, torch.cat([keys, key_bias(keys)], -1), allowed)[..., :KEY_WIDTH]
            return (near - keys) @ self.weight * self.constants.peer_gain


def key_bias(keys: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """The part of ``-‖query - key‖² / 2 + bias`` that depends on the key alone: (members, keys, 1)."""
    return (bias - 0.5 * keys.square().sum(-1)).clamp(min=OUT_OF_REACH)[..., None]


def attend_by_distance(queries: Tensor, memory: Tensor, allowed: Tensor | None = None) -> Tensor:
    """Average the rows of `memory` with weights ``softmax(-‖query - key‖² / 2 + bias)``.

    `memory` holds the keys, their `key_bias` and any further values side by side. Padding a query
    with a one and zeros turns that logit into a dot product, so fused attention can compute it.

    `allowed` is (blocks, queries, keys): rows are cut into that many blocks, which do not see each other.
    """
    width = memory.shape[-1]
    if memory.is_cuda:  # its fused kernels want a multiple of 8
        memory = F.pad(memory, (0, -width % 8))
    queries = F.pad(F.pad(queries, (0, 1), value=1.0), (0, memory.shape[-1] - queries.shape[-1] - 1))
    n_blocks = 1 if allowed is None else len(allowed)
    queries, memory = queries.unflatten(1, (n_blocks, -1)), memory.unflatten(1, (n_blocks, -1))
    mask = None if allowed is None else allowed[None]
    mean = F.scaled_dot_product_attention(queries, memory, memory, mask, scale=1.0)
    return mean.flatten(1, 2)[..., :width]


def _self_only(rows: int, like: Tensor) -> Tensor:
    """(rows, rows): True on the diagonal."""
    return torch.eye(rows, dtype=torch.bool, device=like.device)
