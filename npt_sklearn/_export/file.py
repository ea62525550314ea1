"""The whole of an export, as one list of steps."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import torch
from torch import Tensor

from .._atomic import write_atomically
from .._hardware import Hardware
from .._legacy.model import OldModel
from .._model.model import FittedModel, PredictOptions
from .._model.predictor import Chunk, Predictor
from .._networks.rows import Rows, WorkingRows
from .._version import __version__
from .context import StoredRegions, place
from .graph import Graph, Value
from .inputs import Inputs
from .outputs import Outputs, calibrated
from .tracing import trace


def write_onnx(
    path: Path,
    model: FittedModel,
    options: PredictOptions,
    frame: pd.DataFrame | None,
    asked: np.ndarray | None,
) -> None:
    """`asked` has the levels of a regressor's quantiles, or the times of survival curves."""
    _check_exportable(model)
    graph, target = Graph(), model.encoder.target
    levels = asked if target.n_distributions else None
    # 1. Encode the columns, as each kind says.
    models = [model, model.for_new_entities] if model.for_new_entities else [model]
    inputs = Inputs(graph, models, frame, list(target.onnx_outputs))
    # 2. Send each row to its region, and answer it there by the code that `predict` runs.
    found = []
    for each, tensors in zip(models, inputs.tensors, strict=True):
        # A model that reads no column still needs to be given the number of rows.
        tensors = tensors or {"labels": _blank_labels(graph, each, inputs.tensors[0])}
        in_float32 = _answer(graph, each, options, tensors, with_knots=levels is not None)
        answers, *knots = (graph.cast(value, np.float64) for value in in_float32)
        found.append([answers] if levels is None else [answers, calibrated(graph, each, knots[0], levels)])
    results = found[0] if len(found) == 1 else _by_entity(graph, model, inputs.tensors[0], *found)
    answers, *quantiles = (graph.Slice(each, [0], inputs.n_rows) for each in results)
    # 3. Turn the answers into the user's classes or units.
    outputs = Outputs(graph, inputs.has_infinity, asked)
    target.to_onnx(outputs, answers)
    if levels is not None:
        outputs.add_quantiles(target, quantiles[0], levels)
    # 4. Describe the file, and write it in one step.
    whole = graph.model(inputs.declared, outputs.declared + inputs.count_unknown())
    described = outputs.metadata | {"inputs": inputs.described}
    metadata = {key: json.dumps(value) for key, value in described.items()}
    onnx.helper.set_model_props(whole, metadata | {"npt_sklearn_version": __version__})
    write_atomically(path, whole.SerializeToString())


def _blank_labels(graph: Graph, model: FittedModel, like: dict[str, Value]) -> Value:
    n_rows = graph.Shape(next(iter(like.values())), end=1)
    return graph.Expand(np.float32("nan"), graph.Concat(n_rows, [model.encoder.target.n_labels], axis=0))


def _check_exportable(model: FittedModel) -> None:
    if model.settings.architecture == "paper":
        raise ValueError(
            "to_onnx cannot carry architecture='paper'. Fit with architecture='compact', or serve it by load."
        )
    if isinstance(model, OldModel):
        raise ValueError(
            "to_onnx cannot carry a model that version 0.2.0 or earlier began. Fit it afresh, without "
            "warm_start, or serve it by load."
        )


def _answer(
    graph: Graph, model: FittedModel, options: PredictOptions, tensors: dict[str, Value], with_knots: bool
) -> list[Value]:
    """The file computes in float32, over the same regions as the model in any precision."""
    regions = model.with_regions(options.max_context, options.hardware.dtype).regions
    model = replace(model, regions=regions and replace(regions, is_float64=False))
    runtime = model.runtime(options._replace(hardware=Hardware(torch.device("cpu"), "float32")))
    predictor, network = runtime.predictor, runtime.predictor.network
    like = model.table.rows[[0, 0, 0]]  # rows to trace with
    with predictor.running():
        stored = StoredRegions(predictor)

    def as_rows(given: list[Tensor]) -> Rows:
        rows = _as_rows(like, tensors, given)
        return model.encoder.trend.take_out(rows, model.encoder.target) if model.encoder.trend else rows

    def locate(given: list[Tensor], _: list[Tensor]) -> tuple[Tensor, Tensor]:
        rows = predictor.with_states(as_rows(given))
        return rows.tensors["states"], network.locate(rows)

    def answer(given: list[Tensor], of_region: list[Tensor]) -> list[Tensor]:
        chunk = Chunk(as_rows(given), stored.put_together(of_region))
        answers = [model.answer(predictor, runtime.spreader, chunk)]
        answers += [model.knots(predictor, chunk)] if with_knots else []
        return [each.float() for each in answers]

    if model.encoder.history:
        tensors = _with_history(graph, model, tensors)
    examples = [like.tensors[name] for name in tensors]
    if predictor.regions.partition.centres is None:
        places = graph.Expand(0, graph.Shape(next(iter(tensors.values())), end=1))
    else:
        states, points = graph.include(trace(locate, network, examples), list(tensors.values()))
        places = place(graph, predictor.regions.partition, points)
        tensors = tensors | {"states": states}
        examples.append(predictor.with_states(like).tensors["states"])
    if predictor.regions.cuts:
        places = _unless_past(graph, predictor, tensors["dates"], places)
    traced = trace(answer, network, examples, stored.example)

    def step(region: Value, index: Value) -> list[Value]:
        of_rows = [graph.Gather(each, index) for each in tensors.values()]
        return graph.include(traced, [*of_rows, *stored.gather(graph, region)])

    return graph.by_group(places, step, np.float32)


def _unless_past(graph: Graph, predictor: Predictor, dates: Value, places: Value) -> Value:
    """A row that is not later than all the stored ones goes to the region of its period instead."""

    def of_period(given: list[Tensor], _: list[Tensor]) -> Tensor:
        return predictor.regions.of_period(given[0][:, 0])

    example = predictor.table.rows[[0, 0, 0]].tensors["dates"]
    (earlier,) = graph.include(trace(of_period, predictor.network, [example]), [dates])
    return graph.Where(graph.Less(earlier, 0), places, earlier)


def _by_entity(
    graph: Graph, model: FittedModel, tensors: dict[str, Value], known: list[Value], new: list[Value]
) -> list[Value]:
    """For each row, the answers and any quantiles of the model for its case."""
    like, names = model.table.rows[[0, 0, 0]], list(tensors)

    def knows(given: list[Tensor], _: list[Tensor]) -> Tensor:
        return model.knows_entity(_as_rows(like, names, given))[:, None]

    examples = [like.tensors[name] for name in names]
    knows(examples, [])  # This lists the entities, which a trace could not.
    (is_known,) = graph.include(trace(knows, model.network, examples), list(tensors.values()))
    masks = is_known, graph.Unsqueeze(is_known, [2])
    return [graph.Where(*each) for each in zip(masks, known, new, strict=False)]


def _as_rows(like: Rows, names: Iterable[str], given: list[Tensor]) -> Rows:
    """The fields that the graph lacks hold nothing of use."""
    blank = {name: t.new_zeros(given[0].shape[0], *t.shape[1:]) for name, t in like.tensors.items()}
    return WorkingRows(**blank | dict(zip(names, given, strict=True)))


def _with_history(graph: Graph, model: FittedModel, tensors: dict[str, Value]) -> dict[str, Value]:
    """The rows' tensors, with what each row's series had shown before it."""
    history, like = model.encoder.history, model.encoder.plain_empty_row()[[0, 0, 0]]
    assert history
    names = [name for name in tensors if name not in ("times", "offsets")]
    made = [*names, "dates"]
    if history.is_baseline:
        made.append("baseline")
    if "numbers" not in names:
        made.append("numbers")

    def look_back(given: list[Tensor], _: list[Tensor]) -> list[Tensor]:
        rows = history.at_times(_as_rows(like, names, given[1:]), given[0][:, 0])
        return [rows.tensors[name].clone() for name in made]

    examples = [torch.zeros(3, 1, dtype=torch.float64), *(like.tensors[name] for name in names)]
    look_back(examples, [])  # This follows the series, which a trace could not.
    traced = trace(look_back, model.network, examples)
    found = graph.include(traced, [tensors[name] for name in ("times", *names)])
    untouched = {name: value for name, value in tensors.items() if name == "offsets"}
    return dict(zip(made, found, strict=True)) | untouched
