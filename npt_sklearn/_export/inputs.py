"""From a graph's inputs, one for each column in use, to the tensors of `Rows`."""

from typing import Any

import numpy as np
import pandas as pd

from .._encoding.columns import RawColumn
from .._frozen import NEW_ID
from .._model.model import FittedModel
from .._warnings import warn
from .graph import Graph, Value, typed
from .spelling import plain_cells

UNKNOWN = "n_unknown"


class Inputs:
    """A call without rows gets one of filler, since not every operator takes an empty tensor."""

    def __init__(
        self, graph: Graph, models: list[FittedModel], frame: pd.DataFrame | None, taken: list[str]
    ) -> None:
        """`frame` has the IDs to include, and `taken` the outputs' names. The models share their inputs."""
        features = models[0].encoder.features
        columns = {j: model.encoder.features.columns[j] for model in models[::-1] for j in _used(model)}
        used = sorted(columns)
        forms = {j: columns[j].onnx_input(features.names[j]) for j in used}
        names = {j: str(features.names[j]) for j in used}
        _check_names(list(names.values()), [*taken, UNKNOWN])
        self.declared = [typed(names[j], form.dtype, ["rows", form.width]) for j, form in forms.items()]
        self.described = [{"name": names[j], "kind": columns[j].kind, "unit": forms[j].unit} for j in used]
        self.n_rows = graph.Shape(names[used[0]], end=1)
        self._graph = graph

        strings = [names[j] for j, form in forms.items() if form.dtype is object]
        graph.plain = plain_cells(graph, strings) if strings else {}
        self.tensors = [self._encode(model, names, frame) for model in models]
        amounts = [names[j] for j, form in forms.items() if form.dtype == np.float64]
        self.has_infinity: Value | None = None  # (rows, 1)
        if amounts:
            self.has_infinity = graph.ReduceMax(graph.IsInf(graph.Concat(*amounts, axis=1)), [1])

    def _encode(
        self, model: FittedModel, names: dict[int, str], frame: pd.DataFrame | None
    ) -> dict[str, Value]:
        graph, features, history = self._graph, model.encoder.features, model.encoder.history
        read = [j for j in _used(model) if features.columns[j].kind != "ignored"]
        parts = [features.columns[j].to_onnx(graph, names[j]) for j in read]
        tensors = {}
        if numbers := [value for part in parts for value in part.numbers or []]:
            tensors["numbers"] = features.scaler.to_onnx(graph, self._side_by_side(numbers))
        if levels := [part.levels for part in parts if part.levels is not None]:
            tensors["levels"] = self._side_by_side(levels)
        if matched := _matched_ids(model):
            unread = graph.Expand([[0]], graph.Concat(self.n_rows, [1], axis=0))
            codes = {j: graph.match(names[j], _id_codes(model, frame, j), NEW_ID) for j in matched}
            tensors["ids"] = self._side_by_side([codes.get(j, unread) for j in features.sources.ids])
        if history:
            _, time = history.time.times_in_onnx(graph, names[history.time_position])
            tensors["times"] = self._side_by_side([time])
        if offset := model.encoder.offset:
            centred = graph.Sub(self._side_by_side([names[offset.position]]), offset.centre)
            tensors["offsets"] = graph.cast(graph.Mul(centred, offset.factors), np.float32)
        return tensors

    def count_unknown(self) -> list[Any]:
        """Add the output that counts each row's unknown categories and IDs, if there can be any."""
        if not (graph := self._graph).unknown:
            return []
        unknown = graph.cast(graph.Concat(*graph.unknown.values(), axis=1), np.int64)
        graph.ReduceSum(unknown, [1], keepdims=0, outputs=[UNKNOWN])
        return [typed(UNKNOWN, np.int64, ["rows"])]

    def _side_by_side(self, columns: list[Any]) -> Value:
        graph = self._graph
        n_filler = graph.Max(graph.Sub(1, self.n_rows), 0)
        return graph.Pad(graph.Concat(*columns, axis=1), graph.Mul(n_filler, [0, 0, 1, 0]))


def _used(model: FittedModel) -> list[int]:
    sources, history = model.encoder.features.sources, model.encoder.history
    others = [history.time_position] if history else []
    others += [model.encoder.offset.position] if model.encoder.offset else []
    return sorted({*sources.numbers, *sources.levels, *sources.terms, *_matched_ids(model), *others})


def _matched_ids(model: FittedModel) -> set[int]:
    """The positions of the columns that target encoding, a history or the entities read as IDs."""
    columns, encoder = model.encoder.features.sources.ids, model.encoder.target_encoder
    slots = encoder.keys.flatten().tolist() if encoder else []
    history = model.encoder.history
    keys = history.keys if history else [j for j in model.entity_keys if j in columns]
    return {*keys, *(int(columns[slot]) for slot in slots if slot < len(columns))}


def _id_codes(model: FittedModel, frame: Any, position: int) -> dict[Any, int]:
    features, stored = model.encoder.features, model.table.rows.ids
    column, name = features.columns[position], features.names[position]
    # Without a table, the levels may list them all.
    levels = pd.Series([*getattr(column, "levels", ()), *getattr(column, "rare", ())], dtype=object)
    codes = column.onnx_ids(RawColumn(name, levels) if frame is None else RawColumn.at(frame, position))
    assert stored is not None
    in_context = stored[model.table.informative, features.sources.ids.tolist().index(position)].numpy()
    if n_absent := len(np.setdiff1d(in_context, list(codes.values()))):
        if frame is None:
            raise ValueError(
                f"Column {name!r} holds IDs, of which a model keeps only hashes. Pass the table that it was "
                "fitted on, as in to_onnx(path, X), so that the file lists them."
            )
        warn(
            f"X lacks {n_absent:,} of the IDs that the context has in {name!r}, so the "
            "file takes those for new ones. To include them, pass all the rows of fit and of with_context."
        )
    return codes


def _check_names(names: list[str], taken: list[str]) -> None:
    if not names:
        raise ValueError(
            "The model uses no column of X, so an ONNX file would have no input. Its answer is a constant."
        )
    if bad := [name for name in names if not name or name in taken or names.count(name) > 1]:
        raise ValueError(
            f"A column named {bad[0]!r} cannot be an ONNX input, which needs a name that no output or other "
            "input has. Rename it, and fit again."
        )
