"""The term through which the rows of a test batch see each other, in "paper" and in models of format 1."""

import torch
from torch import Tensor, nn

from ..nn._layers import Linear, full_precision
from .constants import Constants
from .distance import KEY_WIDTH, attend_by_distance, key_bias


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

    def among(self, h: Tensor, peers: Tensor, groups: Tensor | None = None) -> Tensor:
        """For training: the rows at `peers`. Every other one goes without, so that lone rows are learnt too.

        Peers with the same code in `groups` do not see each other: one may be a repeat that shows the cells
        that the other has to restore.
        """
        if len(peers) == 0:
            return h
        allowed = None
        if groups is not None:
            allowed = ((groups[peers, None] != groups[peers]) | (peers[:, None] == peers))[None]
        return h.index_add(1, peers[::2], self._term(h[:, peers], allowed)[:, ::2].to(h.dtype))

    def _term(self, h: Tensor, allowed: Tensor | None = None) -> Tensor:
        with full_precision(h):
            keys = self.key(h.to(self.weight.dtype))
            near = attend_by_distance(keys, torch.cat([keys, key_bias(keys)], -1), allowed)[..., :KEY_WIDTH]
            return (near - keys) @ self.weight * self.constants.peer_gain
