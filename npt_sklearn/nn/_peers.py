"""Attention by distance, and with it the term through which the rows of a test batch see each other."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._layers import Linear, full_precision

PEER_GROUP = 128  # test rows see each other in groups of this size
KEY_WIDTH = 16
PEER_GAIN = 0.1  # the term learns slowly, so that where peers have nothing to tell it stays near zero
OUT_OF_REACH = -1e20  # stands for -inf inside a dot product. Sharp keys reach logits far beyond -1e4


def closeness_bias(keys: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """The part of ``-‖query - key‖² / 2 + bias`` that depends on the key alone: (members, keys, 1)."""
    return (bias - 0.5 * keys.square().sum(-1)).clamp(min=OUT_OF_REACH)[..., None]


def attend_by_distance(queries: Tensor, memory: Tensor, allowed: Tensor | None = None) -> Tensor:
    """Average the rows of `memory` with weights ``softmax(-‖query - key‖² / 2 + bias)``.

    `memory` holds the keys, their `closeness_bias` and any further values side by side. Padding a query
    with a one and zeros turns that logit into a dot product, so fused attention can compute it.

    `allowed` is (blocks, queries, keys): rows are cut into that many blocks, which do not see each other.
    """
    width = memory.shape[-1]
    if memory.is_cuda:  # its fused kernels want a multiple of 8
        memory = F.pad(memory, (0, -width % 8))
    queries = F.pad(F.pad(queries, (0, 1), value=1.0), (0, memory.shape[-1] - queries.shape[-1] - 1))
    n_blocks = 1 if allowed is None else len(allowed)
    queries, memory = queries.unflatten(1, (n_blocks, -1)), memory.unflatten(1, (n_blocks, -1))
    mean = F.scaled_dot_product_attention(
        queries, memory, memory, None if allowed is None else allowed[None], scale=1.0
    )
    return mean.flatten(1, 2)[..., :width]


class PeerAttention(nn.Module):
    """Adds to a row where its near peers lie: ``softmax(-‖qᵢ - qⱼ‖² / 2) q - qᵢ``, itself included.

    That is zero for a lone row and blind to distant junk, neither of which would hold if the peers shared
    one softmax with the context.
    """

    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.key = Linear(members, width, KEY_WIDTH, gain=1.0)
        self.weight = nn.Parameter(torch.zeros(members, KEY_WIDTH, width))

    def forward(self, h: Tensor, peers: Tensor | int, groups: Tensor | None = None) -> Tensor:
        """`h` (members, rows, width) -> the same shape.

        In training, `peers` holds the positions of one group, of which only every other row gets the term,
        so that the network also learns to do without. In prediction it is the size of the groups into which
        all rows are cut, or 0 for none.

        Peers with the same code in `groups` do not see each other: one may be a repeat that shows the cells
        that the other has to restore.
        """
        with full_precision(h):
            if isinstance(peers, int):
                return h + torch.cat([self._term(group) for group in h.split(peers, 1)], 1) if peers else h
            if len(peers) == 0:
                return h
            allowed = None
            if groups is not None:
                allowed = ((groups[peers, None] != groups[peers]) | (peers[:, None] == peers))[None]
            return h.index_add(1, peers[::2], self._term(h[:, peers], allowed)[:, ::2].to(h.dtype))

    def _term(self, h: Tensor, allowed: Tensor | None = None) -> Tensor:
        keys = self.key(h.to(self.weight.dtype))
        near = attend_by_distance(keys, torch.cat([keys, closeness_bias(keys)], -1), allowed)[..., :KEY_WIDTH]
        return (near - keys) @ self.weight * PEER_GAIN
