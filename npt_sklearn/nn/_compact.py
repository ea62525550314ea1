"""An NPT that compresses each row before it attends between datapoints.

    cells                                     (members, columns, cell width, rows)
    -> a linear map of the flattened row      (members, rows, width)
    -> attention between attributes (ABA)     the row reads its own cells
    -> attention between datapoints (ABD)     the row reads near rows: how far off they lie, and their labels
    -> heads for the label and for the features

Labels enter the last ABD layer only, as values, and a row is barred from reading itself there. So no path
leads from a row's label to its own prediction, and every row can be scored while it serves as context.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._cells import CellEmbedding
from ._layers import Linear, full_precision, uniform
from ._network import Context, Network, Size
from ._peers import KEY_WIDTH, PeerAttention, attend_by_distance, closeness_bias
from ._rows import Batch, Output, Rows, Schema

CELLS_PER_ROW = 8  # a row's vector is as wide as this many cells
BLOCK_ROWS = 112  # in training, rows attend within blocks of at least this size
FREQUENCIES = (0.1, 0.17, 0.3, 0.5, 0.85, 1.4, 2.4, 4.0)
N_RAMPS = 24
N_DROPOUT_MASKS = 16
SCALE_RATE = 6.0  # column scales learn this much faster than the rest: soft feature selection, as in RealMLP


class _NumberBasis(nn.Module):
    """Fixed functions of a number: mask bit, value, rank, waves of the value and ramps of the rank.

    They are computed once for all members. `gain` dims the finer ones, by another amount for each member.
    """

    frequencies: Tensor
    ramp_starts: Tensor
    gain: Tensor

    def __init__(self, members: int) -> None:
        super().__init__()
        frequencies = torch.tensor(FREQUENCIES)
        detail = _spread(members)[:, None]
        waves = torch.exp(-0.5 * (frequencies / (0.1 * 20**detail)) ** 2)
        gain = torch.cat([torch.ones(members, 3), waves, waves, (0.7 * detail).expand(-1, N_RAMPS)], 1)
        self.register_buffer("frequencies", 2 * math.pi * frequencies[:, None])
        self.register_buffer("ramp_starts", torch.arange(N_RAMPS)[:, None] + 0.5 - N_RAMPS / 2)
        self.register_buffer("gain", gain[:, None, None])
        self.initial_std = torch.tensor([0.0, 0.2, 0.2] + [0.1] * 2 * len(FREQUENCIES) + [0.0] * N_RAMPS)

    def forward(self, numbers: Tensor) -> Tensor:
        """(rows, columns, 3) -> (columns, functions, rows)."""
        numbers = numbers.movedim(-3, -1).contiguous()
        _, value, rank = numbers.nan_to_num().split(1, -2)
        hidden = numbers[..., :1, :].isnan().to(numbers.dtype)
        angles = value * self.frequencies
        ramps = (rank * N_RAMPS - self.ramp_starts).clamp_(-0.5, 0.5)
        basis = torch.cat([hidden, value, 3.5 * rank, angles.cos(), angles.sin(), ramps], -2)
        basis[..., 1:, :] *= 1 - hidden
        return basis


class _FeedForward(nn.Module):
    """A residual MLP. Members' dropout rates are spread around `size.dropout`."""

    rates: Tensor

    def __init__(self, width: int, size: Size) -> None:
        super().__init__()
        self.up = Linear(size.members, width, 2 * width, gain=1.0)
        self.down = Linear(size.members, 2 * width, width, gain=0.1)
        # Dealt out of step with the members' detail, so that the two do not rise together.
        rates = _spread(size.members)[(torch.arange(size.members) * 0.618 % 1).argsort()]
        reach = min(size.dropout, (1 - size.dropout) / 2)
        self.register_buffer("rates", (size.dropout + reach * (2 * rates - 1))[:, None, None])

    def forward(self, h: Tensor) -> Tensor:
        hidden = F.silu(self.up(F.layer_norm(h, h.shape[-1:])))
        if self.training:  # rows share a few masks, because random numbers are slow to draw on a CPU
            members, rows, width = hidden.shape
            n_masks = rows if rows % N_DROPOUT_MASKS else N_DROPOUT_MASKS
            keep = (uniform(members, n_masks, width, device=h.device) >= self.rates) / (1 - self.rates)
            hidden = (hidden.unflatten(1, (-1, n_masks)) * keep[:, None].to(hidden.dtype)).flatten(1, 2)
        return h + self.down(hidden)


class _BetweenAttributes(nn.Module):
    """PMA over a row's cells, seeded by the row itself, then an MLP.

    Each column has its own embedding already, so a head takes one channel of the cells, unprojected, as
    key and value. The attention is written out because fused kernels are slow on thousands of tiny sets.
    """

    def __init__(self, n_columns: int, width: int, size: Size) -> None:
        super().__init__()
        self.query = Linear(size.members, width, size.n_heads, gain=1.0)
        self.column_bias = nn.Parameter(torch.zeros(size.members, n_columns, size.n_heads, 1))
        self.mix = Linear(size.members, size.n_heads, width, gain=0.5)
        self.feed_forward = _FeedForward(width, size)

    def forward(self, h: Tensor, cells: Tensor) -> Tensor:
        """`cells` is (members, columns, heads, rows)."""
        queries = self.query(h).mT.contiguous()[:, None]
        weights = torch.addcmul(self.column_bias, cells, queries.to(cells.dtype)).softmax(1)
        return self.feed_forward(h + self.mix((weights * cells).sum(1).mT))


class _BetweenDatapoints(nn.Module):
    """Attention by squared distance, with one map for queries and keys as in TabR, then an MLP."""

    def __init__(self, n_values: int, width: int, size: Size) -> None:
        super().__init__()
        self.key = Linear(size.members, width, KEY_WIDTH, gain=1.0)
        self.read = Linear(size.members, KEY_WIDTH + n_values, width, gain=1.0)
        self.feed_forward = _FeedForward(width, size)

    def keys(self, h: Tensor) -> Tensor:
        with full_precision(h):
            return self.key(h)

    def forward(
        self, h: Tensor, queries: Tensor, memory: Tensor, ballots: Tensor | None, allowed: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The new state, and the vote: each value's mean over those of the rows read that show it.

        `ballots` holds the context's values, 0 where hidden, then a 1 where they show.
        """
        if ballots is not None:
            memory = torch.cat([memory, ballots.expand(len(h), -1, -1)], -1)
        with full_precision(h):
            mean = attend_by_distance(queries, memory, allowed)
            near, _, sums, shares = mean.tensor_split(
                [KEY_WIDTH, KEY_WIDTH + 1, self.read.weight.shape[1] + 1], -1
            )
            vote = sums / shares.clamp(min=1e-10)
            h = h + self.read(torch.cat([queries - near, vote], -1))
        return self.feed_forward(h), vote


class CompactNetwork(Network):
    scores_context = True
    attends_locally = True

    def __init__(self, schema: Schema, size: Size) -> None:
        members, width, depth = size.members, CELLS_PER_ROW * size.embedding_dim, size.n_layers // 2
        super().__init__(schema, size, width)
        self._ballot_width = schema.n_outputs + 1 if schema.n_outputs else 2 * schema.n_numbers
        self.basis = _NumberBasis(members)
        self.cells = CellEmbedding(
            schema, members, size.embedding_dim, self.basis.initial_std, level_std=0.05
        )
        # Each member starts by favouring other columns, which makes their errors differ.
        self.column_scale = nn.Parameter((1.8 * uniform(members, schema.n_columns, 1, 1) - 0.9) / SCALE_RATE)
        self.to_row = Linear(members, schema.n_columns * size.embedding_dim, width, gain=1.0)
        self.attributes = nn.ModuleList(
            _BetweenAttributes(schema.n_columns, width, size) for _ in range(depth)
        )
        self.peers = PeerAttention(members, width)
        self.early = nn.ModuleList(_BetweenDatapoints(0, width, size) for _ in range(depth - 1))
        self.last = _BetweenDatapoints(schema.n_outputs or schema.n_numbers, width, size)
        self.label_head = Linear(members, width, schema.n_outputs, gain=0.1)
        self.trust = nn.Parameter(torch.full((members, 1, 1), 0.5))  # in the neighbours' vote
        self.feature_head = Linear(members, width, schema.n_numbers + sum(schema.level_counts), gain=0.1)

    def forward(self, batch: Batch) -> Output:
        groups = batch.groups.view(_count_blocks(len(batch.rows)), -1)
        allowed = groups[:, :, None] != groups[:, None]
        # Zeroed as well as outweighed: when a batch has no context, some row still gets the attention.
        ballots = self._ballots(batch.rows) * batch.bias.isfinite()[..., None]
        h = self._encode(batch.rows)
        for layer in self._datapoint_layers():
            keys = layer.keys(h)
            memory = torch.cat([keys, closeness_bias(keys, batch.bias)], -1)
            if layer is self.last:
                h = self.peers(h, batch.peers)
            h, vote = layer(h, keys, memory, ballots if layer is self.last else None, allowed)
        return self._output(h, vote)

    def encode_context(self, rows: Rows, bias: Tensor) -> Context:
        h = torch.cat([self._encode(chunk) for chunk in rows.split(self.chunk_size())], 1)
        positions, memories = torch.arange(len(rows), device=h.device), []
        for layer in self._datapoint_layers():
            keys = layer.keys(h)
            memories.append(torch.cat([keys, closeness_bias(keys, bias)], -1))
            if layer is not self.last:
                parts = [
                    layer(h[:, part], keys[:, part], memories[-1], None, part[None, :, None] != positions)[0]
                    for part in positions.split(1024)
                ]
                h = torch.cat(parts, 1)
        return [*memories, self._ballots(rows), rows.fingerprints]

    def predict(self, rows: Rows, context: Context, n_peers: int = 0) -> Output:
        h = self._before_labels(rows, context)
        *_, memory, ballots, fingerprints = context
        allowed = None
        if not self.schema.n_outputs and rows.levels.ndim == 2:
            # A row that is being filled learns nothing from its own copy, which would take all its attention.
            allowed = (rows.fingerprints[:, None] != fingerprints)[None]
        return self._output(*self.last(self.peers(h, n_peers), self.last.keys(h), memory, ballots, allowed))

    def attention(self, rows: Rows, context: Context) -> Tensor:
        queries = self.last.keys(self._before_labels(rows, context))
        with full_precision(queries):
            return F.pad(queries, (0, 1), value=1.0) @ context[-3].mT

    def embed(self, rows: Rows) -> Tensor:
        """The keys of the first ABD layer."""
        return self._datapoint_layers()[0].keys(self._encode(rows))

    def restore(self, output: Output) -> tuple[Tensor, Tensor]:
        h, vote = output.state.tensor_split([self.to_row.weight.shape[2]], -1)
        head = self.feature_head  # applied transposed, which puts the rows last without a copy
        with full_precision(h):
            values = torch.baddbmm(head.bias.mT, head.weight.mT, h.mT)
        numbers, logits = values.split([self.schema.n_numbers, sum(self.schema.level_counts)], 1)
        if not self.schema.n_outputs:
            numbers = numbers + self.trust * vote.mT
        return numbers, self.level_index.log_softmax(logits)

    def floats_per_row(self) -> int:
        cells = self.schema.n_columns * (2 + 2 * self.size.n_layers) + 8 * CELLS_PER_ROW * self.size.n_layers
        outputs = 4 * sum(self.schema.level_counts) + 10 * self._ballot_width
        return self.size.members * (self.size.embedding_dim * cells + outputs) + 100 * self.schema.n_numbers

    def floats_per_context_row(self) -> int:
        return self.size.members * (KEY_WIDTH + 1) * self.size.n_layers // 2 + self._ballot_width

    def floats_to_encode(self, n_rows: int) -> int:
        return self.size.members * n_rows * (2 * CELLS_PER_ROW * self.size.embedding_dim + self._ballot_width)

    def floats_to_attend(self, batch_size: int) -> int:
        return 3 * batch_size**2 // _count_blocks(batch_size)

    def _encode(self, rows: Rows) -> Tensor:
        """(members, rows, width), from each row's own features."""
        with full_precision(rows.numbers):
            cells = self.cells(self.basis(rows.numbers), rows.levels, self.basis.gain)
            weight = self.to_row.weight.unflatten(1, cells.shape[1:3]) * (1 + SCALE_RATE * self.column_scale)
            h = torch.baddbmm(
                self.to_row.bias.mT, weight.flatten(1, 2).mT, cells.flatten(1, 2)
            ).mT.contiguous()
        for layer in self.attributes:
            h = layer(h, cells[:, :, : self.size.n_heads])
        return h

    def _before_labels(self, rows: Rows, context: Context) -> Tensor:
        h = self._encode(rows)
        for layer, memory in zip(self._datapoint_layers()[:-1], context, strict=False):
            h, _ = layer(h, layer.keys(h), memory, None, None)
        return h

    def _ballots(self, rows: Rows) -> Tensor:
        """Context rows vote with their labels or, in a table that has none, with their numbers."""
        if self.schema.n_outputs:
            return torch.cat([rows.labels.nan_to_num(), rows.labelled[:, None]], 1)
        z = rows.numbers[..., 0]
        return torch.cat([z.nan_to_num(), ~z.isnan()], 1)

    def _output(self, h: Tensor, vote: Tensor) -> Output:
        if not self.schema.n_outputs:
            return Output(h[..., :0], torch.cat([h, vote], -1))
        with full_precision(h):
            vote = (vote + 1e-3).log() if self.schema.classify else vote
            return Output(self.label_head(h) + self.trust * vote, h)

    def _datapoint_layers(self) -> list[_BetweenDatapoints]:
        return [layer for layer in (*self.early, self.last) if isinstance(layer, _BetweenDatapoints)]


def _count_blocks(n_rows: int) -> int:
    """Attention within equal blocks keeps a step linear in its rows. Near rows come side by side."""
    return next(n for n in range(max(n_rows // BLOCK_ROWS, 1), 0, -1) if n_rows % n == 0)


def _spread(members: int) -> Tensor:
    """A position for each member, evenly spaced from 0 to 1."""
    return torch.linspace(0, 1, members) if members > 1 else torch.tensor([0.5])
