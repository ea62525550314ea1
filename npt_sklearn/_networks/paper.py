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

import torch
from torch import Tensor, nn

from .._frozen import OUT_OF_REACH
from ..nn._layers import Dropout, Linear, full_precision, normal
from .attention_between_attributes import SelfAttentionABA
from .attention_between_datapoints import InducedABD, Memory, PeerAttention, SelfAttentionABD
from .cells import CellEmbedding
from .layers import TargetEncodingLayer
from .network import Network, Size
from .rows import NetworkInput, Output, Rows, Schema


class _Layer(nn.Module):
    def __init__(self, n_columns: int, size: Size) -> None:
        super().__init__()
        width, n_inducing = n_columns * size.embedding_dim, size.n_inducing
        self.datapoints = InducedABD(width, size, n_inducing) if n_inducing else SelfAttentionABD(width, size)
        self.peers = PeerAttention(size.members, width, size.constants)
        self.attributes = SelfAttentionABA(size)


class PaperNetwork(Network):
    scores_context = False
    attends_locally = False

    def __init__(self, schema: Schema, size: Size) -> None:
        members, width = size.members, size.embedding_dim
        # Without labels, one blank column remains, so that even a table of ignored columns has a cell.
        n_label_columns = max(schema.target.n_columns, 1)
        super().__init__(schema, size, (schema.n_columns + n_label_columns) * width)
        self.n_columns = schema.n_columns + n_label_columns
        self.cells = CellEmbedding(schema, members, width, torch.full((2,), 0.5), level_std=0.5)
        self.label_cells = Linear(members, schema.n_outputs + 1, n_label_columns * width, gain=0.7)
        # The paper's embeddings of a column's kind and position, and its bias, add up to one free vector.
        self.positions = nn.Parameter(normal(members, 1, self.n_columns * width, std=0.5))
        self.dropout = Dropout(size.dropout)
        self.layers = nn.ModuleList(_Layer(self.n_columns, size) for _ in range(size.n_layers // 2))
        self.label_head = Linear(members, n_label_columns * width, schema.n_outputs)
        if schema.has_baseline:  # Training starts from the baseline itself.
            nn.init.zeros_(self.label_head.weight)
            nn.init.zeros_(self.label_head.bias)
        n_restored = schema.n_numbers + sum(schema.level_counts)
        self.head_weight = nn.Parameter(normal(members, n_restored, width, 1, std=(3 * width) ** -0.5))
        self.head_bias = nn.Parameter(torch.zeros(members, n_restored, 1))
        label_width, n_encodings = n_label_columns * width, schema.n_target_encodings
        self.target_encodings = TargetEncodingLayer(n_encodings, label_width, size) if n_encodings else None

    def forward(self, batch: NetworkInput) -> Output:
        return self._output(self._run(batch.rows, batch.bias, batch.peers)[0], batch.rows)

    def encode_context(self, rows: Rows, bias: Tensor) -> list[Memory]:
        return self._run(rows, bias)[1]

    def predict(self, rows: Rows, context: list[Memory], transductive: bool = False) -> Output:
        h = self._embed_cells(rows)
        for layer, memory in zip(self._layers(), context, strict=True):
            h = layer.datapoints.read(h, memory)
            h = layer.attributes.within_rows(layer.peers.in_groups(h) if transductive else h)
        return self._output(h, rows)

    def attention(self, rows: Rows, context: list[Memory]) -> Tensor:
        h, weights = self._embed_cells(rows), []
        for layer, memory in zip(self._layers(), context, strict=True):
            weights.append(layer.datapoints.weights(h, memory))
            h = layer.attributes.within_rows(layer.datapoints.read(h, memory))
        return torch.stack(weights).mean(0).log().clamp(min=OUT_OF_REACH)

    def embed(self, rows: Rows) -> Tensor:
        """The last layer's cells when the context is empty."""
        no_context = rows.labels.new_full((self.size.members, len(rows)), -math.inf)
        return self._run(rows.without_labels(), no_context)[0]

    def restore(self, output: Output) -> tuple[Tensor, Tensor]:
        n_numbers = self.schema.n_numbers
        cells = output.state.unflatten(2, (self.n_columns, -1)).permute(0, 2, 3, 1)
        # Each value to predict reads the cell of its own column: (members, values, width, rows).
        of_levels = cells.index_select(1, n_numbers + self.level_index.columns)
        sources = torch.cat([cells[:, :n_numbers], of_levels], 1)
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

    def cells_of(self, rows: Rows) -> Tensor:
        z = rows.numbers[..., 0].mT
        return self.cells(torch.stack([z.nan_to_num(), z.isnan()], -2), rows.levels, self.cells.weight)

    def _embed_cells(self, rows: Rows) -> Tensor:
        """(members, rows, columns × width). A hidden cell has zeros for its value, and a mask bit of 1."""
        values = self.schema.target.values(rows.labels).nan_to_num()
        labels = torch.cat([self.schema.target.cell_values(values), ~rows.labelled[..., None]], -1)
        with full_precision(labels):
            features = self.cells_of(rows)
            labels = self.label_cells(labels.expand(self.size.members, -1, -1))
        return self.dropout(torch.cat([features.flatten(1, 2).mT, labels], 2) + self.positions)

    def _run(self, rows: Rows, bias: Tensor, peers: Tensor | None = None) -> tuple[Tensor, list[Memory]]:
        h, memories = self._embed_cells(rows), []
        for layer in self._layers():
            h, memory = layer.datapoints(h, bias)
            h = layer.attributes.within_rows(h if peers is None else layer.peers.among(h, peers))
            memories.append(memory)
        return h, memories

    def _output(self, h: Tensor, rows: Rows) -> Output:
        with full_precision(h):
            state = self.dropout(h.to(self.dtype))
            label_cells = state[..., self.schema.n_columns * self.size.embedding_dim :]
            label_cells = self.target_encodings(label_cells, rows) if self.target_encodings else label_cells
            nothing = state[..., :0]
            return Output(self.label_head(label_cells), state, nothing, nothing)

    def _layers(self) -> list[_Layer]:
        return [layer for layer in self.layers if isinstance(layer, _Layer)]
