"""An NPT that compresses each row before it attends between datapoints.

    cells                                     (members, columns, cell width, rows)
    -> a linear map of the flattened row      (members, rows, width)
    -> attention between attributes (ABA)     the row reads its own cells
    -> attention between datapoints (ABD)     the row reads near rows: how far off they lie, and their labels
    -> heads for the label and for the features

Labels enter the last ABD layer only, as values, and a row is barred from reading itself there. So no path
leads from a row's label to its own prediction, and every row can be scored while it serves as context.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._cells import CellEmbedding
from ._compact_layers import BetweenAttributes, BetweenDatapoints, NumberBasis
from ._layers import Linear, full_precision, uniform
from ._network import Context, Network, Size
from ._peers import KEY_WIDTH, PeerAttention, closeness_bias
from ._rows import Batch, Output, Rows, Schema

CELLS_PER_ROW = 8  # a row's vector is as wide as this many cells
BLOCK_ROWS = 112  # in training, rows attend within blocks of at least this size
CELL_DROPOUT = 1.6  # times the rate of other dropout, where rows are scarce
SCALE_RATE = 6.0  # column scales learn this much faster than the rest: soft feature selection, as in RealMLP


class CompactNetwork(Network):
    scores_context = True
    attends_locally = True

    def __init__(self, schema: Schema, size: Size) -> None:
        members, width, depth = size.members, CELLS_PER_ROW * size.embedding_dim, size.n_layers // 2
        super().__init__(schema, size, width)
        self._ballot_width = schema.n_outputs + 1 if schema.n_outputs else 2 * schema.n_numbers
        self.basis = NumberBasis(members)
        self.cells = CellEmbedding(
            schema, members, size.embedding_dim, self.basis.initial_std, level_std=0.05
        )
        # Each member starts by favouring other columns, which makes their errors differ.
        self.column_scale = nn.Parameter((1.8 * uniform(members, schema.n_columns, 1, 1) - 0.9) / SCALE_RATE)
        self.to_row = Linear(members, schema.n_columns * size.embedding_dim, width, gain=1.0)
        self.attributes = nn.ModuleList(
            BetweenAttributes(schema.n_columns, width, size) for _ in range(depth)
        )
        self.peers = PeerAttention(members, width)
        self.early = nn.ModuleList(BetweenDatapoints(0, width, size) for _ in range(depth - 1))
        self.last = BetweenDatapoints(schema.n_outputs or schema.n_numbers, width, size)
        self.label_head = Linear(members, width, schema.n_outputs, gain=0.1)
        self.trust = nn.Parameter(torch.full((members, 1, 1), 0.5))  # in the neighbours' vote
        self.feature_head = Linear(members, width, schema.n_numbers + sum(schema.level_counts), gain=0.1)

    def forward(self, batch: Batch) -> Output:
        groups = batch.groups.view(_count_blocks(len(batch.rows)), -1)
        allowed = groups[:, :, None] != groups[:, None]
        # Zeroed as well as outweighed: when a batch has no context, some row still gets the attention.
        ballots = self._ballots(batch.rows) * batch.bias.isfinite()[..., None]
        h = self._encode(batch.rows, batch.scarcity * min(CELL_DROPOUT * self.size.dropout, 0.5))
        for layer in self._datapoint_layers():
            keys = layer.keys(h)
            memory = torch.cat([keys, closeness_bias(keys, batch.bias)], -1)
            if layer is self.last:
                h = self.peers(h, batch.peers, batch.groups)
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

    def _encode(self, rows: Rows, cell_dropout: float = 0.0) -> Tensor:
        """(members, rows, width), from each row's own features."""
        with full_precision(rows.numbers):
            cells = self.cells(self.basis(rows.numbers), rows.levels, self.basis.gain)
            if self.training and cell_dropout > 0:  # unlike masking, this is another draw for each member
                lots = uniform(*cells.shape[:2], 1, len(rows), device=cells.device)
                cells = cells * ((lots >= cell_dropout) / (1 - cell_dropout))
            weight = self.to_row.weight.unflatten(1, cells.shape[1:3]) * (1 + SCALE_RATE * self.column_scale)
            h = torch.baddbmm(self.to_row.bias.mT, weight.flatten(1, 2).mT, cells.flatten(1, 2))
        h = h.mT.contiguous()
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

    def _datapoint_layers(self) -> list[BetweenDatapoints]:
        return [layer for layer in (*self.early, self.last) if isinstance(layer, BetweenDatapoints)]


def _count_blocks(n_rows: int) -> int:
    """Attention within equal blocks keeps a step linear in its rows. Near rows come side by side."""
    return next(n for n in range(max(n_rows // BLOCK_ROWS, 1), 0, -1) if n_rows % n == 0)
