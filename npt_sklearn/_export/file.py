"""The whole of an export, as one list of steps."""

import json
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd
import torch
from torch import Tensor

from .. import __version__
from .._encoding.classes import ClassEncoder
from .._encoding.targets import TargetScaler
from .._frozen import KNOTS
from .._hardware import Hardware
from .._model.model import FittedModel, PredictOptions
from .._model.predictor import Chunk
from .._networks.rows import Rows
from .._persistence.file import write_atomically
from .context import StoredRegions, place, put_together
from .graph import Graph, Value, typed
from .inputs import Inputs
from .tracing import trace


def write_onnx(
    path: Path,
    model: FittedModel,
    options: PredictOptions,
    frame: pd.DataFrame | None,
    levels: np.ndarray | None,
) -> None:
    _check_exportable(model)
    graph, target = Graph(), model.encoder.target
    # 1. Encode the columns, as each kind says.
    names = ["label", "probabilities"] if isinstance(target, ClassEncoder) else ["prediction", "quantiles"]
    inputs = Inputs(graph, model, frame, names)
    # 2. Send each row to its region, and answer it there by the code that `predict` runs.
    results = _answer(graph, model, options, inputs.tensors, with_knots=levels is not None)
    answers, *knots = (graph.cast(graph.Slice(each, [0], inputs.n_rows), np.float64) for each in results)
    # 3. Turn the answers into the user's classes or units.
    metadata: dict[str, Any] = {"inputs": inputs.described}
    if isinstance(target, ClassEncoder):
        outputs, metadata["classes"] = _classes(graph, target, answers, inputs.has_infinity)
    else:
        assert isinstance(target, TargetScaler)
        outputs = [
            _output(
                graph, "prediction", target.to_onnx(graph, answers), inputs.has_infinity, [target.n_outputs]
            )
        ]
        if levels is not None:
            outputs.append(_quantiles(graph, model, target, knots[0], inputs.has_infinity, levels))
            metadata["quantiles"] = levels.tolist()
    # 4. Write it in one step.
    whole = graph.model(inputs.declared, outputs)
    whole.producer_name, whole.producer_version = "npt_sklearn", __version__
    onnx.helper.set_model_props(
        whole,
        {key: json.dumps(value) for key, value in metadata.items()} | {"npt_sklearn_version": __version__},
    )
    write_atomically(path, whole.SerializeToString())


def _check_exportable(model: FittedModel) -> None:
    if model.settings.architecture == "paper":
        raise ValueError(
            "to_onnx cannot carry architecture='paper'. Fit with architecture='compact', or serve it by load."
        )
    if model.settings.constants.is_before_format_3:
        raise ValueError(
            "to_onnx cannot carry a model that version 0.2.0 or earlier began. Fit it afresh, without warm_start, "
            "or serve it by load."
        )


def _answer(
    graph: Graph, model: FittedModel, options: PredictOptions, tensors: dict[str, Value], with_knots: bool
) -> list[Value]:
    """The file computes in float32, over the same regions as the model in any precision."""
    regions = model.with_regions(options.max_context, options.hardware.dtype).regions
    model = replace(model, regions=regions and replace(regions, is_float64=False))
    runtime = model.runtime(options._replace(hardware=Hardware(torch.device("cpu"), "float32")))
    predictor, network, like = (
        runtime.predictor,
        runtime.predictor.network,
        model.table.rows[torch.zeros(7).long()],
    )
    with predictor.running():
        stored = StoredRegions(predictor)

    def as_rows(given: list[Tensor]) -> Rows:
        """The fields that the graph lacks hold nothing of use."""
        blank = {name: t.new_zeros(given[0].shape[0], *t.shape[1:]) for name, t in like.tensors.items()}
        rows = Rows(**blank | dict(zip(tensors, given, strict=True)))
        return model.encoder.trend.take_out(rows) if model.encoder.trend else rows

    def locate(given: list[Tensor], _: list[Tensor]) -> tuple[Tensor, Tensor]:
        rows = predictor.with_states(as_rows(given))
        return rows.tensors["states"], network.locate(rows)

    def answer(given: list[Tensor], of_region: list[Tensor]) -> list[Tensor]:
        chunk = Chunk(as_rows(given), put_together(of_region, stored.largest))
        answers = [model.answer(predictor, runtime.spreader, chunk)]
        return [*answers, model.knots(predictor, chunk)] if with_knots else answers

    examples = [like.tensors[name] for name in tensors]
    if predictor.regions.partition.centres is None:
        places = graph.Expand(0, graph.Shape(next(iter(tensors.values())), end=1))
    else:
        states, points = graph.include(trace(locate, network, examples), list(tensors.values()))
        places = place(graph, predictor.regions.partition, points)
        tensors, examples = (
            tensors | {"states": states},
            [*examples, predictor.with_states(like).tensors["states"]],
        )
    traced = trace(answer, network, examples, stored.example)

    def step(region: Value, index: Value) -> list[Value]:
        return graph.include(
            traced, [*(graph.Gather(each, index) for each in tensors.values()), *stored.gather(graph, region)]
        )

    return graph.by_group(places, step, np.float32)


def _output(graph: Graph, name: str, value: Value, refused: Value | None, shape: list[int]) -> Any:
    """With NaN for the rows that are `refused`."""
    graph.Identity(value if refused is None else graph.Where(refused, np.nan, value), outputs=[name])
    return typed(name, np.float64, ["rows", *shape])


def _classes(
    graph: Graph, target: ClassEncoder, answers: Value, refused: Value | None
) -> tuple[list[Any], list[Any]]:
    """The outputs, and the classes as they spell them. A refused row gets a label that is no class."""
    classes = target.classes.tolist() if target.classes.dtype.kind in "iuO" else list(target.classes)
    are_integers = all(
        isinstance(c, Integral) and not isinstance(c, bool) and abs(int(c)) < 2**63 for c in classes
    )
    classes = list(map(int if are_integers else str, classes))
    labels = np.array([*classes, -(2**63) if are_integers else ""], np.int64 if are_integers else object)
    best = graph.ArgMax(answers, axis=1)
    best = best if refused is None else graph.Where(refused, len(classes), best)
    graph.Gather(labels, graph.Squeeze(best, [1]), outputs=["label"])
    probabilities = graph.Div(answers, graph.ReduceSum(answers, [1]))
    outputs = (
        typed("label", labels.dtype, ["rows"]),
        _output(graph, "probabilities", probabilities, refused, [len(classes)]),
    )
    return list(outputs), classes


def _quantiles(
    graph: Graph,
    model: FittedModel,
    target: TargetScaler,
    knots: Value,
    refused: Value | None,
    levels: np.ndarray,
) -> Any:
    """The calibration is linear in the knots, so its matrix is what it makes of unit vectors."""
    units = np.repeat(np.eye(len(KNOTS))[:, None], target.n_outputs, 1)
    matrices = model.calibration.quantiles(units, levels)[None]  # (1, knots, targets, levels)
    terms = graph.Mul(graph.Unsqueeze(graph.Transpose(knots, perm=[0, 2, 1]), [3]), matrices)
    by_level = target.to_onnx(graph, graph.Transpose(graph.ReduceSum(terms, [1], keepdims=0), perm=[0, 2, 1]))
    refused = refused and graph.Unsqueeze(refused, [2])
    return _output(
        graph,
        "quantiles",
        graph.Transpose(by_level, perm=[0, 2, 1]),
        refused,
        [target.n_outputs, len(levels)],
    )
