"""An NPT that compresses each row before it attends between datapoints.

    cells                                     (members, columns, cell width, rows)
    -> a linear map of the flattened row      (members, rows, width)
    -> attention between attributes (ABA)     the row reads its own cells
    -> target encodings of its IDs and text   the mean labels of the rows that share them
    -> attention between datapoints (ABD)     the row reads near rows: how far off they lie, and their labels
    -> heads for the label and for the features
    -> the effect of the monotone columns     which enter here alone

Labels enter as the values of the last ABD layer, where a row is barred from reading itself, and through the
target encodings, which come from other folds and reach no key. So no path leads from a row's label to its
own prediction, and every row can be scored while it serves as context.

Only a model of format 1 has `peers`, which are never trained again.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._frozen import CELLS_PER_ROW, KEY_WIDTH
from .._threads import in_threads
from ..nn._layers import Linear, full_precision, uniform
from .attention_between_attributes import PoolingABA
from .attention_between_datapoints import DistanceABD, PeerAttention, key_bias
from .cells import CellEmbedding, NumberBasis
from .layers import TargetEncodingLayer
from .monotone import MonotoneEffect
from .network import Network, Size
from .rows import NetworkInput, Output, Rows, Schema

PIECE_FLOATS = 700_000  # a piece of a step must hold so many, or a thread would cost more than it saves
BLOCK_ROWS = 64  # in training, rows attend within blocks of at least this size


class CompactContext(NamedTuple):
    memories: list[Tensor]  # for each ABD layer, (members, rows, ...): as `attend_by_distance` takes them
    fingerprints: Tensor


class CompactNetwork(Network):
    scores_context = True
    attends_locally = True

    def __init__(self, schema: Schema, size: Size) -> None:
        members, depth = size.members, size.n_layers // 2
        width = max(CELLS_PER_ROW * size.embedding_dim, size.constants.min_row_width)
        super().__init__(schema, size, width)
        self.width, self.scale_rate = width, size.constants.scale_rate
        self._values_width = schema.n_outputs + 1 if schema.n_outputs else 2 * schema.n_numbers
        self.basis = NumberBasis(members, schema.n_numbers)
        self.cells = CellEmbedding(schema, members, size.embedding_dim, self.basis.initial_std, 0.05)
        # Each member starts by favouring other columns, which makes their errors differ.
        favour = 1.8 * uniform(members, schema.n_columns, 1, 1) - 0.9
        self.column_scale = nn.Parameter(favour / self.scale_rate)
        self.to_row = Linear(members, schema.n_columns * size.embedding_dim, width, gain=1.0)
        self.attributes = nn.ModuleList(PoolingABA(schema.n_columns, width, size) for _ in range(depth))
        self.peers = PeerAttention(members, width, size.constants) if size.constants.has_peers else None
        self.early = nn.ModuleList(DistanceABD(0, width, size) for _ in range(depth - 1))
        self.last = DistanceABD(schema.n_outputs or schema.n_numbers, width, size, schema.target.read_vote)
        self.label_head = Linear(members, width, schema.n_outputs, gain=0.1)
        self.vote_scale = nn.Parameter(torch.full((members, 1, 1), 0.5))
        self.feature_head = Linear(members, width, schema.n_numbers + sum(schema.level_counts), gain=0.1)
        n_encodings = schema.n_target_encodings
        self.target_encodings = TargetEncodingLayer(n_encodings, width, size) if n_encodings else None
        self.monotone = MonotoneEffect(schema, width, size) if schema.constraints else None

    def adapt_to(self, rows: Rows) -> None:
        if self.monotone:
            self.monotone.mean_label.copy_(self.schema.target.values(rows.labels).nanmean(0))
        self.basis.find_levels(rows.numbers, self.cells.weight)

    def answer_only(self, scores: Tensor) -> None:
        super().answer_only(scores)
        self.vote_scale.data.zero_()

    def forward(self, batch: NetworkInput) -> Output:
        groups = batch.groups.view(_count_blocks(len(batch.rows)), -1)
        allowed = groups[:, :, None] != groups[:, None]
        if batch.rows.dates is not None:  # In a table of series, a row reads no label from after its origin.
            periods, origins = batch.rows.dates.view(*groups.shape, 2).unbind(2)
            allowed &= origins[:, :, None] >= periods[:, None]
        h = self._encode(batch.rows, batch.dropout_scale)
        effects = self._effects(h, batch.rows)
        # Withheld values are zeroed too: in a batch without any context, the softmax still picks a row.
        values = self._values(batch.rows, effects.detach()) * batch.bias.isfinite()[..., None]
        for layer in self._datapoint_layers():
            keys = layer.keys(h)
            memory = torch.cat([keys, key_bias(keys, self._bias(batch.rows, batch.bias))], -1)
            if layer is self.last:
                memory = torch.cat([memory, values.expand(len(h), -1, -1)], -1)
                h = self.target_encodings(h, batch.rows, batch.dropout_scale) if self.target_encodings else h
            h, vote = layer(h, keys, memory, allowed, batch.dropout_scale)
        return self._output(h, vote, keys, effects)

    def encode_context(self, rows: Rows, bias: Tensor) -> CompactContext:
        if "keys" in rows.tensors:
            keys = rows.tensors["keys"].unflatten(1, (-1, KEY_WIDTH)).transpose(0, 1)
            values = self._values(rows, keys[..., :0]).expand(len(keys), -1, -1)
            memory = torch.cat([keys, key_bias(keys, self._bias(rows, bias)), values], -1)
            return CompactContext([memory], rows.fingerprints)
        h = self.describe(rows)
        values = self._values(rows, self._effects(h, rows))
        positions, memories = torch.arange(len(rows), device=h.device), []
        for layer in self._datapoint_layers():
            keys = layer.keys(h)
            memories.append(torch.cat([keys, key_bias(keys, self._bias(rows, bias))], -1))
            if layer is not self.last:
                parts = [
                    layer(h[:, part], keys[:, part], memories[-1], part[None, :, None] != positions)[0]
                    for part in positions.split(self.attending_rows(len(rows)))
                ]
                h = torch.cat(parts, 1)
        memories[-1] = torch.cat([memories[-1], values.expand(len(h), -1, -1)], -1)
        return CompactContext(memories, rows.fingerprints)

    def predict(self, rows: Rows, context: CompactContext, transductive: bool = False) -> Output:
        h = self._encode(rows)
        effects, h, allowed = self._effects(h, rows), self._before_labels(h, context), None
        if not self.schema.n_outputs and rows.levels.ndim == 2:
            # A row that is being filled learns nothing from its own copy, which would take all its attention.
            allowed = (rows.fingerprints[:, None] != context.fingerprints)[None]
        queries, h = self.last.keys(h), self.peers.in_groups(h) if transductive and self.peers else h
        h = self.target_encodings(h, rows) if self.target_encodings else h
        h, vote = self.last(h, queries, context.memories[-1], allowed)
        return self._output(h, vote, queries, effects)

    @property
    def needs_only_keys(self) -> bool:
        return not (self.early or self.monotone)

    def for_read_out(self, rows: Rows, members: list[int] | slice = slice(None)) -> Rows:
        if not self.monotone:
            return super().for_read_out(rows)
        effects = self._effects(self.describe(rows), rows)[members].mean(0)
        return replace(self.schema.blank_constrained(rows), labels=self.monotone.values(rows.labels, effects))

    def context_keys(self, context: CompactContext) -> Tensor:
        return context.memories[-1][..., :KEY_WIDTH]

    def attention(self, rows: Rows, context: CompactContext) -> Tensor:
        queries = self.last.keys(self._before_labels(self._encode(rows), context))
        with full_precision(queries):
            return F.pad(queries, (0, 1), value=1.0) @ context.memories[-1][..., : KEY_WIDTH + 1].mT

    def embed(self, rows: Rows) -> Tensor:
        """The keys of the first ABD layer."""
        return self._datapoint_layers()[0].keys(self._encode(rows))

    def restore(self, output: Output) -> tuple[Tensor, Tensor]:
        h, vote = output.state.tensor_split([self.width], -1)
        head = self.feature_head  # applied transposed, which puts the rows last without a copy
        with full_precision(h):
            values = torch.baddbmm(head.bias.mT, head.weight.mT, h.mT)
        numbers, logits = values.split([self.schema.n_numbers, sum(self.schema.level_counts)], 1)
        if not self.schema.n_outputs:
            numbers = numbers + self.vote_scale * vote.mT
        return numbers, self.level_index.log_softmax(logits)

    def floats_per_row(self) -> int:
        cells = self.schema.n_columns * (2 + 2 * self.size.n_layers) * self.size.embedding_dim
        layers = 8 * self.width * self.size.n_layers
        outputs = 4 * sum(self.schema.level_counts) + 10 * self._values_width
        return self.size.members * (cells + layers + outputs) + 100 * self.schema.n_numbers

    def floats_per_context_row(self) -> int:
        return self.size.members * ((KEY_WIDTH + 1) * (self.size.n_layers // 2 + 1) + self._values_width)

    def floats_to_encode(self, n_rows: int) -> int:
        return self.size.members * n_rows * (2 * self.width + self._values_width)

    def floats_to_attend(self, batch_size: int) -> int:
        return 3 * batch_size**2 // _count_blocks(batch_size)

    def pieces(self, n_rows: int, count: int) -> list[slice]:
        n_blocks = _count_blocks(n_rows)
        count = max(min(count, n_blocks, n_rows * self.floats_per_row() // PIECE_FLOATS), 1)
        edges = [n_blocks * i // count * (n_rows // n_blocks) for i in range(count + 1)]
        return [slice(*each) for each in pairwise(edges)]

    def describe(self, rows: Rows) -> Tensor:
        return torch.cat(in_threads(self._encode, rows.split(self.chunk_size())), 1)

    def cells_of(self, rows: Rows) -> Tensor:
        numbers = rows.numbers.index_fill(-2, self.monotone.positions, 0) if self.monotone else rows.numbers
        return self.cells(self.basis(numbers), rows.levels, self.basis.weigh(self.cells.weight))

    def _effects(self, h: Tensor, rows: Rows) -> Tensor:
        if rows.offsets is None:
            return self.monotone(h, rows.numbers) if self.monotone else h[..., :0]
        offsets = rows.offsets.expand(len(h), -1, -1)
        return self.monotone(h, rows.numbers) + offsets if self.monotone else offsets

    def _bias(self, rows: Rows, bias: Tensor) -> Tensor:
        return bias if rows.offsets is None else bias + self.schema.target.precision(rows.offsets).log()

    def _encode(self, rows: Rows, dropout_scale: float = 0.0) -> Tensor:
        """(members, rows, width), from each row's own features."""
        if "states" in rows.tensors:
            return rows.tensors["states"].transpose(0, 1)
        with full_precision(rows.numbers):
            cells = self.cells_of(rows)
            scale = 1 + self.scale_rate * self.column_scale
            weight = self.to_row.weight.unflatten(1, cells.shape[1:3]) * scale
            h = torch.baddbmm(self.to_row.bias.mT, weight.flatten(1, 2).mT, cells.flatten(1, 2))
        h, heads = h.mT.contiguous(), cells[:, :, : self.size.n_heads]
        if self.size.constants.scaled_heads:
            heads = heads * scale
        for layer in self.attributes:
            h = layer(h, heads, dropout_scale)
        return h

    def _before_labels(self, h: Tensor, context: CompactContext) -> Tensor:
        for layer, memory in zip(self._datapoint_layers()[:-1], context.memories, strict=False):
            h, _ = layer(h, layer.keys(h), memory, None)
        return h

    def _values(self, rows: Rows, effects: Tensor) -> Tensor:
        """Context rows vote with their labels or, in a table that has none, with their numbers."""
        if not self.schema.n_outputs:
            z = rows.numbers[..., 0]
            return torch.cat([z.nan_to_num(), ~z.isnan()], 1)
        values = self.monotone.values(rows.labels, effects) if self.monotone else self.schema.values(rows)
        return torch.cat([values.nan_to_num(), rows.labelled[:, None].expand_as(values[..., :1])], -1)

    def _output(self, h: Tensor, vote: Tensor, keys: Tensor, effects: Tensor) -> Output:
        if not self.schema.n_outputs:
            return Output(h[..., :0], torch.cat([h, vote], -1), keys, effects)
        with full_precision(h):
            scores = self.label_head(h) + self.vote_scale * self.schema.target.vote_scores(vote)
            return Output(scores + effects if effects.shape[-1] else scores, h, keys, effects)

    def _datapoint_layers(self) -> list[DistanceABD]:
        return [layer for layer in (*self.early, self.last) if isinstance(layer, DistanceABD)]


def _count_blocks(n_rows: int) -> int:
    """Attention within equal blocks keeps a step linear in its rows. Near rows come side by side."""
    return next(n for n in range(max(n_rows // BLOCK_ROWS, 1), 0, -1) if n_rows % n == 0)
