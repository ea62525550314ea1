"""Attention between attributes (ABA): the cells of a row read each other (Kossen et al., 2021, section 2.5).

`h` is each row's vector: (members, rows, width).
"""

import torch
from torch import Tensor, nn

from ..nn._blocks import SAB
from ..nn._layers import Linear
from .layers import FeedForward
from .network import Size


class SelfAttentionABA(SAB):
    """The paper's: self-attention over the cells, of which `h` is the concatenation."""

    def __init__(self, size: Size) -> None:
        super().__init__(size.embedding_dim, size.n_heads, **size.block_options)

    def within_rows(self, h: Tensor) -> Tensor:
        return self(h.flatten(0, 1).unflatten(1, (-1, self.block.width))).view(h.shape)


class PoolingABA(nn.Module):
    """The compact one: PMA over a row's cells, seeded by the row itself, then an MLP.

    Each column has its own embedding already, so a head takes one channel of the cells, unprojected, as
    key and value. The attention is written out because fused kernels are slow on thousands of tiny sets.
    """

    def __init__(self, n_columns: int, width: int, size: Size) -> None:
        super().__init__()
        self.query = Linear(size.members, width, size.n_heads, gain=1.0)
        self.column_bias = nn.Parameter(torch.zeros(size.members, n_columns, size.n_heads, 1))
        self.mix = Linear(size.members, size.n_heads, width, gain=0.5)
        self.feed_forward = FeedForward(width, size)

    def forward(self, h: Tensor, cells: Tensor, dropout_scale: float) -> Tensor:
        """`cells` is (members, columns, heads, rows)."""
        queries = self.query(h).mT.contiguous()[:, None]
        weights = torch.addcmul(self.column_bias, cells, queries.to(cells.dtype)).softmax(1)
        return self.feed_forward(h + self.mix((weights * cells).sum(1).mT), dropout_scale)
