"""A small builder of ONNX graphs. A value is the name of a node's output, or else becomes a constant."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .spelling import plain_codes

OPSETS = {"": 20, "ai.onnx.ml": 4}
PIECE_ROWS = 128  # few enough for the attention weights to stay in the CPU's cache

Value = str


def typed(name: Value, dtype: Any, shape: Sequence[int | str] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


class Graph:
    """`graph.Add(x, 1.0)` adds a node. Python's floats are float64, and its integers int64."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.plain: dict[Value, Value] = {}  # Each input of strings has its plain form here.
        self.unknown: dict[Value, Value] = {}  # Each matched input has a mask of the cells not found.
        self._names = (f"npt/{number}" for number in itertools.count())

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        return partial(self.node, operator)

    def node(self, operator: str, *inputs: Any, outputs: int | list[Value] = 1, **attributes: Any) -> Any:
        names = [next(self._names) for _ in range(outputs)] if isinstance(outputs, int) else outputs
        values = [each if isinstance(each, Value) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, values, names, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, array: Any) -> Value:
        self.constants.append(numpy_helper.from_array(np.asarray(array), next(self._names)))
        return self.constants[-1].name

    def cast(self, value: Value, dtype: Any) -> Value:
        return self.Cast(value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def clip(self, value: Value, low: Any, high: Any) -> Value:
        """Unlike the operator Clip, with bounds for each column."""
        return self.Min(self.Max(value, low), high)

    def ldexp(self, value: Value, exponents: np.ndarray) -> Value:
        """Multiply by a power of 2 in two factors, since one might overflow."""
        halves = exponents // 2
        return self.Mul(self.Mul(value, np.ldexp(1.0, halves)), np.ldexp(1.0, exponents - halves))

    def look_up(self, keys: Value, codes: Mapping[Any, int], default: int) -> Value:
        """From strings or float64 numbers to int64 codes."""
        are_strings = isinstance(next(iter(codes)), str)
        arrays = {
            "keys": np.array(list(codes), object if are_strings else np.float64),
            "values": np.array(list(codes.values()), np.int64),
            "default": np.array([default], np.int64),
        }
        tensors = {f"{name}_tensor": numpy_helper.from_array(array) for name, array in arrays.items()}
        return self.LabelEncoder(keys, domain="ai.onnx.ml", **tensors)

    def match(self, cells: Value, codes: Mapping[Any, int], default: int) -> Value:
        """As `look_up`, for categories and IDs. It forgives spellings, and notes the values that it lacks."""
        plain, exact = plain_codes(codes) if cells in self.plain else (codes, {})
        found = self.look_up(self.plain.get(cells, cells), plain, -1)
        if exact:
            found = self.Where(self.Equal(found, -1), self.look_up(cells, exact, -1), found)
        self.unknown[cells] = self.Equal(found, -1)
        return self.Where(self.unknown[cells], default, found)

    def include(self, other: onnx.GraphProto, inputs: Sequence[Value]) -> list[Value]:
        """Adds the nodes of another graph, and returns its outputs."""
        other = onnx.compose.add_prefix_graph(other, f"{next(self._names)}/")
        for own, theirs in zip(inputs, other.input, strict=True):
            self.Identity(own, outputs=[theirs.name])
        self.nodes += other.node
        self.constants += other.initializer
        return [output.name for output in other.output]

    def by_group(self, groups: Value, step: Callable[[Value, Value], list[Value]], dtype: Any) -> list[Value]:
        """Runs `step(group, positions)` on the rows of each group, a piece at a time. `groups` is (rows,).

        Its results, which all have this `dtype`, come back in the order of the rows.
        """
        n_rows = self.Shape(groups)
        sorted_groups, order = self.TopK(groups, n_rows, largest=0, outputs=2)
        places = self.Range(0, self.Squeeze(n_rows), 1)
        pieces = self.Add(sorted_groups, self.Div(places, PIECE_ROWS))  # both terms only rise
        changes = self.Sub(self.Concat(pieces, [-1], axis=0), self.Concat([-1], pieces, axis=0))
        edges = self.Reshape(self.NonZero(changes), [-1, 1])

        outer, self.nodes = self.nodes, []
        number, goes_on = next(self._names), next(self._names)
        start, end = self.Gather(edges, number), self.Gather(edges, self.Add(number, 1))
        results = step(self.Gather(sorted_groups, self.Squeeze(start)), self.Slice(order, start, end))
        before = [next(self._names) for _ in results]
        after = [self.SequenceInsert(*pair) for pair in zip(before, results, strict=True)]
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        sequence = partial(helper.make_tensor_sequence_value_info, elem_type=kind, shape=None)
        inputs = [typed(number, np.int64, []), typed(goes_on, bool, []), *map(sequence, before)]
        outputs = [typed(self.Identity(goes_on), bool, []), *map(sequence, after)]
        body, self.nodes = helper.make_graph(self.nodes, "piece", inputs, outputs), outer

        empty, names = self.SequenceEmpty(dtype=kind), [next(self._names) for _ in results]
        self.Loop(self.Sub(self.Size(edges), 1), True, *[empty] * len(results), body=body, outputs=names)
        inverse = self.ScatterElements(order, order, places)
        return [self.Gather(self.ConcatFromSequence(name, axis=0), inverse) for name in names]

    def model(self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        opsets = [helper.make_opsetid(*entry) for entry in OPSETS.items()]
        graph = helper.make_graph(self.nodes, "npt", inputs, outputs)
        model = helper.make_model_gen_version(graph, opset_imports=opsets)
        model.graph.initializer.extend(self.constants)
        return model
