"""The encoded regions as constants of a graph, and the way from a row to its own."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from .._frozen import KEY_WIDTH, OUT_OF_REACH
from .._model.kernels import Solution
from .._model.predictor import Predictor, Region
from .._model.regions import Partition
from .._networks.compact import CompactContext
from .._progress import progress
from .graph import Graph, Value

MAX_FILE_BYTES = 2**31 - 2**26  # of Protocol Buffers, less room for the graph


class StoredRegions:
    """The tensors of all regions, padded to one size.

    Regions overlap. In a large file, what a row has in each of them alike is stored once, and gathered.
    """

    def __init__(self, predictor: Predictor) -> None:
        rows = predictor.regions.rows
        self.like = predictor.region(int(np.argmax(list(map(len, rows)))))
        size, n_memories = len(self.like.rows), len(self.like.context.memories)
        distinct, slots = torch.cat(rows).unique(return_inverse=True)
        # With more than one layer between datapoints, a row's later keys depend on its region.
        n_bytes = len(rows) * sum(part.nbytes for part in _tensors(self.like, centred=True))
        shares_rows = n_bytes > MAX_FILE_BYTES / 16 and n_memories == 1
        self.n_shared = n_memories + len(self.like.solved or []) if shares_rows else 0
        self.example = _tensors(self.like, centred=not shares_rows)
        of_rows, of_regions = self.example[: self.n_shared], self.example[self.n_shared :]
        shapes = [(*part.shape[:-2], len(distinct) + 1, part.shape[-1]) for part in of_rows]
        shapes += [(len(rows), *part.shape) for part in of_regions]
        layout = [(shape, part.numpy().dtype) for shape, part in zip(shapes, self.example, strict=True)]
        self.slots = np.full((len(rows), size), len(distinct), np.int32)  # the last row is the filler
        _check_size(self.slots.nbytes + sum(math.prod(shape) * dtype.itemsize for shape, dtype in layout))

        self.arrays = [np.zeros(shape, dtype) for shape, dtype in layout]
        for memory in self.arrays[:n_memories]:
            memory[..., KEY_WIDTH] = OUT_OF_REACH
        for number, index in enumerate(progress(slots.split(list(map(len, rows))), "Encoding the context")):
            self.slots[number, : len(index)] = index
            for i, part in enumerate(_tensors(predictor.region(number), centred=not shares_rows)):
                if i < self.n_shared:
                    self.arrays[i][..., index.numpy(), :] = part.numpy()
                else:
                    self.arrays[i][number][tuple(map(slice, part.shape))] = part.numpy()

    def gather(self, graph: Graph, region: Value) -> Iterator[Value]:
        """The arguments of `put_together`. A lone region is a constant, which the runtime folds in."""
        number = region if len(self.slots) > 1 else 0
        if self.n_shared:
            slots = graph.Gather(self.slots, number)
            yield from (graph.Gather(array, slots, axis=-2) for array in self.arrays[: self.n_shared])
        yield from (graph.Gather(array, number) for array in self.arrays[self.n_shared :])

    def put_together(self, tensors: list[Tensor]) -> Region:
        parts, like, solved = iter(tensors), self.like, []
        memories = [next(parts) for _ in like.context.memories]
        context = CompactContext(memories, like.context.fingerprints)
        for points in [next(parts) for _ in like.solved or []]:
            centre, *others = (next(parts) for _ in Solution._fields[1:])
            solved.append(Solution(centre, points - centre if self.n_shared else points, *others))
        return Region(like.rows, context, solved)


def _tensors(region: Region, centred: bool) -> list[Tensor]:
    """Those that belong to its stored rows come first."""
    context, solved = region.context, region.solved or []
    points = (each.points if centred else each.points + each.centre for each in solved)
    others = (part for each in solved for name, part in each._asdict().items() if name != "points")
    return [*context.memories, *points, *others]


def _check_size(n_bytes: float) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise ValueError(
            f"The context would take {n_bytes / 1e9:.1f} GB, and an ONNX file holds 2 GB. "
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
    results = graph.by_group(nodes, lambda node, rows: [nearest(node, graph.Gather(points, rows))], np.int64)
    return results[0]
