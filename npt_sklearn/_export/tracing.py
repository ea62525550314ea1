"""The torch code that a prediction runs, as an ONNX graph for any number of rows."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from onnxscript import opset20
from torch import Tensor, nn

from .._networks.network import Network
from .graph import OPSETS

op: Any = opset20  # its annotations do not allow for Python's numbers, which it takes


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Any], network: nn.Module) -> None:
        super().__init__()
        self.function, self.network = function, network

    def forward(self, of_rows: list[Tensor], others: list[Tensor]) -> Any:
        return self.function(of_rows, others)


def trace(
    function: Callable[[list[Tensor], list[Tensor]], Any],
    network: Network,
    of_rows: Sequence[Tensor],
    others: Sequence[Tensor] = (),
) -> onnx.GraphProto:
    """`function` gets tensors like these. Those `of_rows` have a few rows, and in the graph any number."""
    rows = torch.export.Dim.DYNAMIC  # so few are never cut into chunks, and so the graph cuts none either
    aten, log = torch.ops.aten, logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)  # or it lists the operators of packages that are not installed
    try:
        with torch.no_grad():
            shapes = [{0: rows}] * len(of_rows), [None] * len(others)
            # Copies, since the tracer would take a tensor that `function` also closes over for its argument.
            arguments = tuple([tensor.clone() for tensor in part] for part in (of_rows, others))
            module = _Function(function, network).eval()
            program = torch.export.export(module, arguments, dynamic_shapes=shapes)
            translations: dict[Any, Any] = {
                aten.scaled_dot_product_attention.default: _attention,
                aten.nan_to_num.default: _nan_to_num,
                aten.searchsorted.Tensor: _search_sorted,
                aten.embedding_bag.padding_idx: _embedding_bag,
            }
            exported = torch.onnx.export(
                program,
                opset_version=OPSETS[""],
                custom_translation_table=translations,
                optimize=network.schema.n_columns > 0,  # the optimiser breaks the shapes of empty tensors
                verbose=False,
            )
    finally:
        log.setLevel(level)
    assert exported is not None
    graph = exported.model_proto.graph
    del graph.value_info[:]
    for node in graph.node:  # it has the paths of the source files
        del node.metadata_props[:]
    return graph


def _attention(query: Any, key: Any, value: Any, *_: Any, scale: float = 1.0) -> Any:
    """For `attend_by_distance`, which has no mask here. The stock translation makes three more passes."""
    return op.MatMul(op.Softmax(op.MatMul(query, op.Transpose(key, perm=[0, 1, 3, 2])), axis=-1), value)


def _embedding_bag(
    table: Any, index: Any, starts: Any, _a: Any, _b: Any, _c: Any, weights: Any, *_: Any
) -> Any:
    """For weighted sums over bags of one size. The stock translation loops over the bags."""
    terms = op.Mul(op.Gather(table, index), op.Unsqueeze(weights, [1]))
    shape = op.Concat(op.Shape(starts), op.Constant(value_ints=[-1, table.shape[1]]), axis=0)
    bags = op.Reshape(terms, shape)
    return op.ReduceSum(bags, [1], keepdims=0), *(op.Identity(starts) for _ in range(3))


def _nan_to_num(values: Any, nan: float | None = None, *_: Any) -> Any:
    """Encoded rows hold no infinity, which the stock translation spends seven more operators on."""
    return op.Where(op.IsNaN(values), op.CastLike(nan or 0.0, values), values)


def _search_sorted(sorted_values: Any, values: Any) -> Any:
    """By bisection, as ONNX has no such operator. No value may exceed the last of the sorted ones."""
    last = sorted_values.shape[0] - 1
    places = op.Add(op.Mul(values, 0), last)
    for bit in reversed(range(last.bit_length())):
        lower = op.Max(op.Sub(places, 2**bit), 0)
        places = op.Where(op.GreaterOrEqual(op.Gather(sorted_values, lower), values), lower, places)
    return places
