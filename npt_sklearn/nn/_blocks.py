"""Attention over sets: equations 4 to 16 of Lee et al. (2019).

Sets are `(batch, size, width)`. Sets of different sizes are padded to one size, and `padding`, of shape
`(batch, size)`, is True at the filler, as PyTorch's `key_padding_mask` is.

The private argument `_members` stacks independent copies of a block, for the estimators' ensembles. The batch
axis is then cut into that many equal parts, one for each.
"""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._layers import Dropout, LayerNorm, Linear, full_precision, normal

Norm = Literal["post", "pre"] | None

MAX_FUSED_BATCH = 65_535  # CUDA's fused kernels fail on a longer batch axis


class MAB(nn.Module):
    """Multihead attention block: each element of `x` reads the set `y`.

    With ``norm="post"``, the Set Transformer's form::

        H = LN(X + Attention(X, Y))            MAB(X, Y) = LN(H + rFF(H))

    With ``norm="pre"``, the NPT's form, whose skip path has a linear map of its own::

        H = X W + Attention(LN(X), LN(Y))      MAB(X, Y) = H + rFF(LN(H))

    As in both papers, logits are divided by the root of `width`, not of a head's width.

    Parameters
    ----------
    width : int
        Width of the elements, in and out.
    n_heads : int
        Must divide `width`.
    norm : {"post", "pre", None}, default="post"
        None is the Set Transformer's form without its layer norms.
    dropout : float, default=0.0
        Applied to the output of the attention and of the feed-forward net.

    Examples
    --------
    >>> MAB(16, 4)(torch.randn(2, 3, 16), torch.randn(2, 7, 16)).shape
    torch.Size([2, 3, 16])
    """

    def __init__(
        self, width: int, n_heads: int, *, norm: Norm = "post", dropout: float = 0.0, _members: int = 1
    ) -> None:
        super().__init__()
        if n_heads < 1 or width % n_heads:
            raise ValueError(f"n_heads must divide width, got n_heads={n_heads} and width={width}.")
        if norm not in ("post", "pre", None):
            raise ValueError(f"norm must be 'post', 'pre' or None, got {norm!r}.")
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, got {dropout}.")
        self.width, self.n_heads, self.norm = width, n_heads, norm
        self.query = Linear(_members, width, width)
        self.key_value = Linear(_members, width, 2 * width)
        self.mix = Linear(_members, width, width)
        self.skip = Linear(_members, width, width, gain=1.0) if norm == "pre" else nn.Identity()
        self.feed_forward = nn.Sequential(
            Linear(_members, width, 4 * width), nn.GELU(), Linear(_members, 4 * width, width)
        )
        self.norm1 = LayerNorm(_members, width) if norm else nn.Identity()
        self.norm2 = LayerNorm(_members, width) if norm else nn.Identity()
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, y: Tensor, padding: Tensor | None = None) -> Tensor:
        """`x` (batch, n, width), `y` (batch, m, width), `padding` (batch, m) -> (batch, n, width)."""
        self._check(x)
        self._check(y)
        if len(x) != len(y):
            raise ValueError(f"x and y must hold equally many sets, got {len(x)} and {len(y)}.")
        memory = self._memorise(_blank(y, padding))
        return self._read(x, memory, None if padding is None else ~padding[:, None, :])

    def _check(self, x: Tensor) -> None:
        if x.ndim != 3 or x.shape[-1] != self.width:
            raise ValueError(f"Expected sets of shape (batch, size, {self.width}), got {tuple(x.shape)}.")

    # `forward` in two halves, so that the NPT can keep the keys and values of its context.

    def _memorise(self, y: Tensor) -> Tensor:
        """Keys and values side by side: (batch, m, 2 * width)."""
        return self.key_value(self.norm1(y) if self.norm == "pre" else y)

    def _read(self, x: Tensor, memory: Tensor, mask: Tensor | None) -> Tensor:
        """`mask` broadcasts to (batch, n, m), and is True where reading is allowed, or added to logits."""
        queries, keys, values = self._heads(x, memory)
        attended = _attention(queries, keys, values, mask, scale=self.width**-0.5)
        with full_precision(x):  # rounding the skip path would put a floor under the error
            skipped = self.skip(x.to(self.mix.weight.dtype))
        h = skipped + self.dropout(self.mix(attended.transpose(1, 2).flatten(2)))
        if self.norm == "pre":
            return h + self.dropout(self.feed_forward(self.norm2(h)))
        h = self.norm1(h)
        return self.norm2(h + self.dropout(self.feed_forward(h)))

    def _weights(self, x: Tensor, memory: Tensor, bias: Tensor | float = 0.0) -> Tensor:
        """The attention weights that `_read` uses, averaged over the heads: (batch, n, m)."""
        queries, keys, _ = self._heads(x, memory)
        logits = (queries @ keys.mT).transpose(0, 1) * self.width**-0.5 + bias
        return logits.softmax(-1).mean(0)

    def _heads(self, x: Tensor, memory: Tensor) -> list[Tensor]:
        """Queries, keys and values, each (batch, heads, size, width of a head)."""
        queries = self.query(self.norm1(x) if self.norm == "pre" else x)
        return [t.unflatten(2, (self.n_heads, -1)).transpose(1, 2) for t in (queries, *memory.chunk(2, 2))]


class SAB(nn.Module):
    """Set attention block, ``SAB(X) = MAB(X, X)``: quadratic in the set's size. Arguments as in `MAB`."""

    def __init__(
        self, width: int, n_heads: int, *, norm: Norm = "post", dropout: float = 0.0, _members: int = 1
    ) -> None:
        super().__init__()
        self.block = MAB(width, n_heads, norm=norm, dropout=dropout, _members=_members)

    def forward(self, x: Tensor, padding: Tensor | None = None) -> Tensor:
        """`x` (batch, size, width), `padding` (batch, size) -> (batch, size, width)."""
        x = _blank(x, padding)
        return self.block(x, x, padding)


class ISAB(nn.Module):
    """Induced set attention block, ``ISAB(X) = MAB(X, MAB(I, X))``: linear in the set's size.

    `I` holds `n_inducing` learned vectors. The other arguments are as in `MAB`.
    """

    def __init__(
        self,
        width: int,
        n_heads: int,
        n_inducing: int,
        *,
        norm: Norm = "post",
        dropout: float = 0.0,
        _members: int = 1,
    ) -> None:
        super().__init__()
        self.inducing = _Seeds(_members, n_inducing, width)
        self.summarise = MAB(width, n_heads, norm=norm, dropout=dropout, _members=_members)
        self.block = MAB(width, n_heads, norm=norm, dropout=dropout, _members=_members)

    def forward(self, x: Tensor, padding: Tensor | None = None) -> Tensor:
        """`x` (batch, size, width), `padding` (batch, size) -> (batch, size, width)."""
        x = _blank(x, padding)
        return self.block(x, self.summarise(self.inducing(len(x)), x, padding))


class PMA(nn.Module):
    """Pooling by multihead attention, ``PMA(Z) = MAB(S, rFF(Z))``: the order of the set has no effect.

    `S` holds `n_seeds` learned vectors. The other arguments are as in `MAB`.
    """

    def __init__(
        self,
        width: int,
        n_heads: int,
        n_seeds: int = 1,
        *,
        norm: Norm = "post",
        dropout: float = 0.0,
        _members: int = 1,
    ) -> None:
        super().__init__()
        self.seeds = _Seeds(_members, n_seeds, width)
        self.feed_forward = nn.Sequential(Linear(_members, width, width), nn.GELU())
        self.block = MAB(width, n_heads, norm=norm, dropout=dropout, _members=_members)

    def forward(self, x: Tensor, padding: Tensor | None = None) -> Tensor:
        """`x` (batch, size, width), `padding` (batch, size) -> (batch, n_seeds, width)."""
        self.block._check(x)
        return self.block(self.seeds(len(x)), self.feed_forward(_blank(x, padding)), padding)


class SetTransformer(nn.Module):
    """A function of a set: a stack of SABs or ISABs, then PMA, then a linear map.

    Parameters
    ----------
    in_features, out_features : int
        Width of an input element and of an output.
    width : int, default=128
        Width of an element inside the blocks.
    n_heads : int, default=4
        Attention heads, which must divide `width`.
    n_layers : int, default=2
        Blocks in the encoder.
    n_inducing : int or None, default=None
        Inducing points of each ISAB in the encoder. None uses SABs.
    n_seeds : int, default=1
        Outputs for each set. Several pass through one more SAB, which lets them coordinate.
    norm : {"post", "pre", None}, default="post"
        Where the layer norms stand, as in `MAB`.
    dropout : float, default=0.0
        As in `MAB`.

    Examples
    --------
    >>> SetTransformer(2, 5, n_inducing=16, n_seeds=4)(torch.randn(10, 300, 2)).shape
    torch.Size([10, 4, 5])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        width: int = 128,
        n_heads: int = 4,
        n_layers: int = 2,
        n_inducing: int | None = None,
        n_seeds: int = 1,
        norm: Norm = "post",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()

        def block(n_inducing: int | None) -> nn.Module:
            if n_inducing is None:
                return SAB(width, n_heads, norm=norm, dropout=dropout)
            return ISAB(width, n_heads, n_inducing, norm=norm, dropout=dropout)

        self.in_features = in_features
        self.embed = Linear(1, in_features, width)
        self.encoder = nn.ModuleList(block(n_inducing) for _ in range(n_layers))
        self.pool = PMA(width, n_heads, n_seeds, norm=norm, dropout=dropout)
        self.coordinate = block(None) if n_seeds > 1 else nn.Identity()
        self.head = Linear(1, width, out_features)

    def forward(self, x: Tensor, padding: Tensor | None = None) -> Tensor:
        """`x` (batch, size, in_features), `padding` (batch, size) -> (batch, n_seeds, out_features)."""
        if x.ndim != 3 or x.shape[-1] != self.in_features:
            raise ValueError(
                f"Expected sets of shape (batch, size, {self.in_features}), got {tuple(x.shape)}."
            )
        h = self.embed(_blank(x, padding))
        for block in self.encoder:
            h = block(h, padding)
        return self.head(self.coordinate(self.pool(h, padding)))


class _Seeds(nn.Module):
    """A learned set, repeated along the batch."""

    def __init__(self, members: int, size: int, width: int) -> None:
        super().__init__()
        if size < 1:
            raise ValueError(f"The number of seeds or inducing points must be at least 1, got {size}.")
        self.vectors = nn.Parameter(normal(members, size, width, std=math.sqrt(2 / (size + width))))

    def forward(self, batch: int) -> Tensor:
        return self.vectors[:, None].expand(-1, batch // len(self.vectors), -1, -1).flatten(0, 1)


def _blank(x: Tensor, padding: Tensor | None) -> Tensor:
    """Zero the filler, since a NaN there would survive its attention weight of 0."""
    if padding is None:
        return x
    if padding.dtype != torch.bool or padding.shape != x.shape[:2]:
        raise ValueError(
            f"padding must be a bool tensor of shape {tuple(x.shape[:2])}, True at the filler, "
            f"got {padding.dtype} of shape {tuple(padding.shape)}."
        )
    return x.masked_fill(padding[..., None], 0)


def _attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    if mask is not None:
        mask = mask[:, None].to(queries.dtype if mask.is_floating_point() else torch.bool)
    parts = [
        F.scaled_dot_product_attention(
            queries[part], keys[part], values[part], None if mask is None else mask[part], scale=scale
        )
        for part in (slice(i, i + MAX_FUSED_BATCH) for i in range(0, len(queries), MAX_FUSED_BATCH))
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts)
