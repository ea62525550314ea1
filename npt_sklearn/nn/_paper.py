"""The Non-Parametric Transformer of Kossen et al. (2021).

    cells                                     (members, rows, columns, width), the labels being columns too
    -> attention between datapoints (ABD)     one set of rows, each flattened to columns × width
    -> attention between attributes (ABA)     one set of cells for each row
    -> ABD, ABA, ...
    -> a linear head for each column

It departs from the paper in who reads whom. A row reads the context and itself, and the context reads no
row that is being predicted, so its keys and values can be kept. Test rows meet in `PeerAttention`.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ._blocks import ISAB, MAB, SAB
from ._cells import CellEmbedding
from ._layers import Dropout, Linear, full_precision, normal
from ._network import Context, Network, Size
from ._peers import OUT_OF_REACH, PeerAttention
from ._rows import Batch, Output, Rows, Schema


class _Memory(NamedTuple):
    """What one ABD layer keeps of the context."""

    keys_values: Tensor
    extra: Tensor  # the context's bias, or with inducing points their attention over the context


class _FullAttention(nn.Module):
    """ABD as self-attention."""

    def __init__(self, width: int, size: Size) -> None:
        super().__init__()
        self.block = MAB(width, size.n_heads, norm="pre", dropout=size.dropout, _members=size.members)
        with torch.no_grad():  # keys start equal to queries, so that similar rows meet from the first step
            self.block.key_value.weight[..., :width] = self.block.query.weight.mul_(2)

    def forward(self, h: Tensor, bias: Tensor) -> tuple[Tensor, _Memory]:
        memory = self.block._memorise(h)
        own = _self_only(h.shape[1], h) & bias.isinf()[:, None]
        return self.block._read(h, memory, bias[:, None].masked_fill(own, 0)), _Memory(memory, bias)

    def read(self, h: Tensor, memory: _Memory) -> Tensor:
        members, rows, _ = h.shape
        own = h.new_zeros(members, rows, rows).masked_fill(~_self_only(rows, h), -math.inf)
        mask = torch.cat([memory.extra[:, None].expand(-1, rows, -1), own], 2)
        return self.block._read(h, torch.cat([memory.keys_values, self.block._memorise(h)], 1), mask)

    def weights(self, h: Tensor, memory: _Memory) -> Tensor:
        return self.block._weights(h, memory.keys_values, memory.extra[:, None])


class _InducedAttention(nn.Module):
    """ABD as an ISAB, whose inducing points summarise the context."""

    def __init__(self, width: int, size: Size, n_inducing: int) -> None:
        super().__init__()
        self.isab = ISAB(
            width, size.n_heads, n_inducing, norm="pre", dropout=size.dropout, _members=size.members
        )

    def forward(self, h: Tensor, bias: Tensor) -> tuple[Tensor, _Memory]:
        inducing, rows = self.isab.inducing(len(h)), self.isab.summarise._memorise(h)
        summary = self.isab.summarise._read(inducing, rows, bias[:, None])
        shares = (
            h.new_empty(0) if self.training else self.isab.summarise._weights(inducing, rows, bias[:, None])
        )
        memory = _Memory(self.isab.block._memorise(summary), shares)
        return self.read(h, memory), memory

    def read(self, h: Tensor, memory: _Memory) -> Tensor:
        return self.isab.block._read(h, memory.keys_values, None)

    def weights(self, h: Tensor, memory: _Memory) -> Tensor:
        return self.isab.block._weights(h, memory.keys_values) @ memory.extra


class _Layer(nn.Module):
    """One ABD block and one ABA block."""

    def __init__(self, n_columns: int, size: Size) -> None:
        super().__init__()
        width = n_columns * size.embedding_dim
        self.datapoints: _FullAttention | _InducedAttention = (
            _FullAttention(width, size)
            if size.n_inducing is None
            else _InducedAttention(width, size, size.n_inducing)
        )
        self.peers = PeerAttention(size.members, width)
        self.attributes = SAB(
            size.embedding_dim, size.n_heads, norm="pre", dropout=size.dropout, _members=size.members
        )

    def finish(self, h: Tensor, peers: Tensor | int) -> Tensor:
        """All that follows ABD, on (members, rows, columns × width)."""
        cells = self.peers(h, peers).flatten(0, 1).unflatten(1, (-1, self.attributes.block.width))
        return self.attributes(cells).view(h.shape)


class PaperNetwork(Network):
    scores_context = False
    attends_locally = False

    def __init__(self, schema: Schema, size: Size) -> None:
        members, width = size.members, size.embedding_dim
        # Without labels, one blank column remains, so that even a table of ignored columns has a cell.
        n_label_columns = 1 if schema.classify else max(schema.n_outputs, 1)
        super().__init__(schema, size, (schema.n_columns + n_label_columns) * width)
        self.n_columns = schema.n_columns + n_label_columns
        self.cells = CellEmbedding(schema, members, width, torch.full((2,), 0.5), level_std=0.5)
        self.label_cells = Linear(members, schema.n_outputs + 1, n_label_columns * width, gain=0.7)
        # The paper's embeddings of a column's kind and position, and its bias, add up to one free vector.
        self.positions = nn.Parameter(normal(members, 1, self.n_columns * width, std=0.5))
        self.dropout = Dropout(size.dropout)
        self.layers = nn.ModuleList(_Layer(self.n_columns, size) for _ in range(size.n_layers // 2))
        self.label_head = Linear(members, n_label_columns * width, schema.n_outputs)
        n_restored = schema.n_numbers + sum(schema.level_counts)
        self.head_weight = nn.Parameter(normal(members, n_restored, width, 1, std=(3 * width) ** -0.5))
        self.head_bias = nn.Parameter(torch.zeros(members, n_restored, 1))

    def forward(self, batch: Batch) -> Output:
        return self._output(self._run(batch.rows, batch.bias, batch.peers)[0])

    def encode_context(self, rows: Rows, bias: Tensor) -> Context:
        return [tensor for memory in self._run(rows, bias, 0)[1] for tensor in memory]

    def predict(self, rows: Rows, context: Context, n_peers: int = 0) -> Output:
        h = self._embed_cells(rows)
        for layer, memory in self._with_memories(context):
            h = layer.finish(layer.datapoints.read(h, memory), n_peers)
        return self._output(h)

    def attention(self, rows: Rows, context: Context) -> Tensor:
        h, weights = self._embed_cells(rows), []
        for layer, memory in self._with_memories(context):
            weights.append(layer.datapoints.weights(h, memory))
            h = layer.finish(layer.datapoints.read(h, memory), 0)
        return torch.stack(weights).mean(0).log().clamp(min=OUT_OF_REACH)

    def embed(self, rows: Rows) -> Tensor:
        """The last layer's cells when the context is empty."""
        no_context = rows.labels.new_full((self.size.members, len(rows)), -math.inf)
        return self._run(rows.without_labels(), no_context, 0)[0]

    def restore(self, output: Output) -> tuple[Tensor, Tensor]:
        n_numbers = self.schema.n_numbers
        cells = output.state.unflatten(2, (self.n_columns, -1)).permute(0, 2, 3, 1)
        # Each value to predict reads the cell of its own column: (members, values, width, rows).
        sources = torch.cat(
            [cells[:, :n_numbers], cells.index_select(1, n_numbers + self.level_index.columns)], 1
        )
        values = (sources * self.head_weight).sum(2) + self.head_bias
        return values[:, :n_numbers], self.level_index.log_softmax(values[:, n_numbers:])

    def floats_per_row(self) -> int:
        per_cell = 30 * self.size.n_layers * self.n_columns + 3 * sum(self.schema.level_counts)
        return self.size.members * self.size.embedding_dim * per_cell

    def floats_per_context_row(self) -> int:
        return self.size.members * self.size.n_layers * self.n_columns * self.size.embedding_dim

    def floats_to_encode(self, n_rows: int) -> int:
        mask = n_rows if self.size.n_inducing is None else self.size.n_heads * self.size.n_inducing
        return self.size.members * n_rows * (16 * self.n_columns * self.size.embedding_dim + 2 * mask)

    def _embed_cells(self, rows: Rows) -> Tensor:
        """(members, rows, columns × width). A hidden cell has zeros for its value, and a mask bit of 1."""
        z = rows.numbers[..., 0].mT
        labels = torch.cat([rows.labels.nan_to_num(), ~rows.labelled[..., None]], -1)
        with full_precision(z):
            features = self.cells(torch.stack([z.nan_to_num(), z.isnan()], -2), rows.levels)
            labels = self.label_cells(labels.expand(self.size.members, -1, -1))
        return self.dropout(torch.cat([features.flatten(1, 2).mT, labels], 2) + self.positions)

    def _run(self, rows: Rows, bias: Tensor, peers: Tensor | int) -> tuple[Tensor, list[_Memory]]:
        h, memories = self._embed_cells(rows), []
        for layer in self._layers():
            h, memory = layer.datapoints(h, bias)
            h = layer.finish(h, peers)
            memories.append(memory)
        return h, memories

    def _output(self, h: Tensor) -> Output:
        with full_precision(h):
            state = self.dropout(h.to(self.dtype))
            label_cells = state[..., self.schema.n_columns * self.size.embedding_dim :]
            return Output(self.label_head(label_cells), state)

    def _layers(self) -> list[_Layer]:
        return [layer for layer in self.layers if isinstance(layer, _Layer)]

    def _with_memories(self, context: Context) -> list[tuple[_Layer, _Memory]]:
        return list(zip(self._layers(), map(_Memory, context[::2], context[1::2]), strict=True))


def _self_only(rows: int, like: Tensor) -> Tensor:
    """(rows, rows): True on the diagonal."""
    return torch.eye(rows, dtype=torch.bool, device=like.device)
