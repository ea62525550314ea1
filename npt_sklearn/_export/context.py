"""The encoded regions as constants of a graph, and the way from a row to its own."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from .._frozen import OUT_OF_REACH
from .._model.kernels import Solution
from .._model.predictor import Predictor, Region
from .._model.regions import Partition
from .._networks.compact import CompactContext
from .._progress import progress
from .graph import Graph, Value

MAX_FILE_BYTES = 2**31 - 2**26  # of Protocol Buffers, less room for the graph


def take_apart(region: Region) -> tuple[list[Tensor], list[Tensor]]:
    """The tensors that belong to its stored rows, which are their last axis but one; and its own."""
    context, solved = region.context, region.solved or []
    of_rows = [*context.memories, context.values, *(each.points + each.centre for each in solved)]
    return of_rows, [part for each in solved for name, part in each._asdict().items() if name != "points"]


def put_together(tensors: list[Tensor], like: Region) -> Region:
    parts = iter(tensors)
    context = CompactContext(
        [next(parts) for _ in like.context.memories], next(parts), like.context.fingerprints
    )
    solved = []
    for points in [next(parts) for _ in like.solved or []]:
        centre, *others = (next(parts) for _ in Solution._fields[1:])
        solved.append(Solution(centre, points - centre, *others))
    return Region(like.rows, context, solved)


class StoredRegions:
    """All padded to one size. Regions overlap, so what is the same in each is stored once for each row."""

    def __init__(self, predictor: Predictor) -> None:
        rows = predictor.regions.rows
        self.sizes = sizes = [len(each) for each in rows]
        self.largest = predictor.region(int(np.argmax(sizes)))
        # With more than one layer between datapoints, a row's later keys depend on its region.
        shares_rows = len(self.largest.context.memories) == 1
        slots = torch.cat(rows).unique(return_inverse=True)[1] if shares_rows else torch.arange(sum(sizes))
        n_slots, (of_rows, own) = int(slots.max()) + 2, take_apart(self.largest)  # the last is the padding
        self.example = of_rows + own
        _check_size(
            sum(t.nbytes for t in of_rows) * n_slots / max(sizes)
            + len(rows) * (sum(t.nbytes for t in own) + 4 * max(sizes))
        )

        self.slots = np.full((len(rows), max(sizes)), n_slots - 1, np.int32)
        self.of_rows = [np.zeros((*t.shape[:-2], n_slots, t.shape[-1]), t.numpy().dtype) for t in of_rows]
        self.own = [np.zeros((len(rows), *t.shape), t.numpy().dtype) for t in own]
        for memory in self.of_rows[: len(self.largest.context.memories)]:
            memory[:, -1, -1] = OUT_OF_REACH
        for number, index in enumerate(progress(slots.split(sizes), "Encoding the context")):
            self.slots[number, : len(index)] = index
            of_rows, own = take_apart(predictor.region(number))
            for stored, part in zip(self.of_rows, of_rows, strict=True):
                stored[..., index.numpy(), :] = part.numpy()
            for stored, part in zip(self.own, own, strict=True):
                stored[number, : len(part)] = part.numpy()

    def gather(self, graph: Graph, region: Value) -> Iterator[Value]:
        """The arguments of `put_together`. A lone region is a constant, which the runtime folds in."""
        number = region if len(self.sizes) > 1 else 0
        slots = graph.Gather(self.slots, number)
        yield from (graph.Gather(stored, slots, axis=-2) for stored in self.of_rows)
        yield from (graph.Gather(stored, number) for stored in self.own)


def _check_size(n_bytes: float) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise ValueError(
            f"The context would take {n_bytes / 1e9:.1f} GB, and one ONNX file holds {MAX_FILE_BYTES / 1e9:.1f}. "
            "Export with_context(X, y) of fewer rows, or fit with a lower n_estimators."
        )


def place(graph: Graph, partition: Partition, points: Value) -> Value:
    """As `Partition.place`, a level of the tree at a time."""
    level, nodes = [partition], None
    while any(node.centres is not None for node in level):
        nodes = _descend(graph, level, nodes, points)
        level = [part for node in level for part in node.parts or [node]]
    return graph.Gather([node.region for node in level], nodes)


def _descend(graph: Graph, level: list[Partition], nodes: Value | None, points: Value) -> Value:
    """From each row's position in this level to that in the next. A region is its own only part."""
    counts = [len(node.parts) or 1 for node in level]
    width = next(node.centres.shape[1] for node in level if node.centres is not None)
    centres = np.zeros((len(level), max(counts), width), np.float32)
    for own, node in zip(centres, level, strict=True):
        own[: len(node.parts)] = 0 if node.centres is None else node.centres.numpy()
    squares = np.where(np.arange(max(counts)) < np.c_[counts], np.square(centres).sum(2), np.float32(np.inf))
    firsts = np.cumsum([0, *counts[:-1]])

    def nearest(node: Value | int, points: Value) -> Value:
        own, bias = graph.Gather(centres, node), graph.Gather(squares, node)
        distances = graph.Gemm(points, own, bias, alpha=-2.0, transB=1)
        return graph.Add(graph.ArgMin(distances, axis=1, keepdims=0), graph.Gather(firsts, node))

    if nodes is None:
        return nearest(0, points)
    return graph.by_group(nodes, lambda node, index: [nearest(node, graph.Gather(points, index))], np.int64)[
        0
    ]
