"""From a graph's probabilities or scaled targets to its outputs, in the user's classes and units."""

from numbers import Integral
from typing import Any

import numpy as np

from .._frozen import KNOTS
from .._model.model import FittedModel
from .graph import Graph, Value, typed


def calibrated(graph: Graph, model: FittedModel, knots: Value, levels: np.ndarray) -> Value:
    """The quantiles, (rows, levels, targets). They are linear in the knots, by what unit vectors become."""
    units = np.repeat(np.eye(len(KNOTS))[:, None], model.encoder.target.n_outputs, 1)
    matrices = model.calibration.quantiles(units, levels).transpose(2, 1, 0)
    return graph.ReduceSum(graph.Mul(graph.Unsqueeze(knots, [1]), matrices), [3], keepdims=0)


class Outputs:
    def __init__(self, graph: Graph, refused: Value | None, asked: np.ndarray | None) -> None:
        """`refused`, (rows, 1), marks the rows that get NaN."""
        self.graph, self.refused, self.asked = graph, refused, asked
        self.declared: list[Any] = []
        self.metadata: dict[str, Any] = {}

    def add_label(self, classes: list[Any], best: Value) -> None:
        """A refused row gets a label that is no class."""
        graph = self.graph
        are_integers = all(isinstance(c, Integral) and type(c) is not bool and c < 2**63 for c in classes)
        self.metadata["classes"] = classes = list(map(int if are_integers else str, classes))
        no_class, dtype = (-(2**63), np.int64) if are_integers else ("", object)
        labels = np.array([*classes, no_class], dtype)
        best = graph.Where(self.refused, len(classes), best) if self.refused else best
        graph.Gather(labels, graph.Squeeze(best, [1]), outputs=["label"])
        self.declared.append(typed("label", labels.dtype, ["rows"]))

    def add_quantiles(self, target: Any, scaled: Value, levels: np.ndarray) -> None:
        graph = self.graph
        quantiles = graph.Transpose(target.decode_in_onnx(graph, scaled), perm=[0, 2, 1])
        quantiles = graph.Round(quantiles) if target.is_count else quantiles
        self.add("quantiles", quantiles, [target.n_outputs, len(levels)])
        self.metadata["quantiles"] = levels.tolist()

    def add(self, name: str, value: Value, shape: list[int]) -> None:
        if self.refused:
            refused = self.refused if len(shape) == 1 else self.graph.Unsqueeze(self.refused, [2])
            value = self.graph.Where(refused, np.nan, value)
        self.graph.Identity(value, outputs=[name])
        self.declared.append(typed(name, np.float64, ["rows", *shape]))
