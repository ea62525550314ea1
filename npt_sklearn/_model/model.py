"""All that a fit leaves behind, and the questions that can be put to it."""

import copy
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._hardware import Hardware
from .._networks.network import Network
from .._networks.rows import Rows
from .._saved import State, fields_state, restore, restore_fields, saved
from .._settings import Settings, saved_network
from .._table.data_warnings import DriftCheck
from .._table.derived.target_encoding import TargetStatistics
from .._table.duplicates import merge_copies
from .._table.encoder import RowEncoder
from .._table.entities import entity_of, is_unnamed
from .._table.inputs import FitInputs
from .._table.seen import Seen
from .._table.stored import StoredTable
from .._warnings import quietly
from .calibration import Calibration
from .memory import KEPT_FLOATS, check_memory
from .neighbors import neighbors_of, neighbors_within
from .predictor import Chunk, LazyRows, Predictor
from .read_out import ReadOut
from .regions import Regions
from .spreading import Spreader, SpreadingGuard
from .stored_keys import StoredKeys


class PredictOptions(NamedTuple):
    """The parameters that may change after `fit`."""

    hardware: Hardware
    transductive: bool
    max_context: int


class Runtime:
    """A model on some hardware, with what it has worked out there."""

    def __init__(self, model: "FittedModel", options: PredictOptions, earlier: Predictor | None) -> None:
        model.network.to(options.hardware.device)  # so that a move to the CPU frees the GPU
        if model.encoder.pooling:
            model.encoder.pooling.networks.to(options.hardware.device)
        settings = replace(model.settings, max_context=options.max_context)
        check_memory(model.network, settings, len(model.table), options.hardware, training=False)
        parts = model.network, model.table, model.statistics, model.read_out, model.regions
        self.predictor = Predictor(*parts, settings, options.hardware, earlier)
        guard, has_one_region = model.spreading_guard, len(self.predictor.regions.rows) == 1
        self.spreader = Spreader(self.predictor, guard) if guard and has_one_region else None
        self.memo: dict[str, Any] = {}  # Slow results, such as the importances, are kept here by name.


@saved
@dataclass(frozen=True, eq=False)
class FittedModel:
    encoder: RowEncoder
    settings: Settings
    network: Network
    table: StoredTable
    statistics: TargetStatistics | None
    history: list[dict[str, Any]]
    read_out: ReadOut
    calibration: Calibration
    spreading_guard: SpreadingGuard | None
    best_score: float | None
    seen: Seen | None
    entity_keys: tuple[int, ...] = ()  # the positions of the columns that name an entity
    for_new_entities: "FittedModel | None" = None  # it answers the rows whose entity the context lacks
    # In formats 1 to 3, the least and the greatest label that it has met, (2, outputs), bound its answers.
    label_range: np.ndarray | None = None
    regions: Regions | None = None  # those that it was loaded with
    _runtimes: dict[tuple[Hardware, int], Runtime] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    tag = "model"

    @cached_property
    def drift(self) -> DriftCheck:
        return DriftCheck(self.encoder, self.table.rows[: len(self.table.own)], "X", self.entity_keys)

    def source(self, frame: pd.DataFrame) -> LazyRows:
        """The first step of every call: encode the rows, and warn once if they have drifted."""
        rows = self.encoder.encode(frame) if len(frame) <= self.encoder.schema.rows_per_block else None
        self.drift.warn(frame, rows, self.statistics)
        return self.encoded(frame) if rows is None else LazyRows.of(rows)

    def ask(self, frame: pd.DataFrame, question: Callable[["FittedModel", LazyRows], Any]) -> Any:
        """Put each row to the model for its case. The answer is an array, or a tuple of them."""
        source, other = self.source(frame), self.for_new_entities
        if other is None:
            return question(self, source)
        blocks = np.array_split(np.arange(len(frame)), len(frame) // self.encoder.schema.rows_per_block + 1)
        is_known = np.concatenate([self.knows_entity(source.take(index)).numpy() for index in blocks])
        known, new = np.flatnonzero(is_known), np.flatnonzero(~is_known)
        found = []
        if len(known):
            found.append(question(self, LazyRows(len(known), lambda index: source.take(known[index]))))
        if len(new):
            found.append(question(other, other.encoded(frame.iloc[new])))
        order = np.argsort(np.concatenate([known, new]))
        if isinstance(found[0], tuple):
            return tuple(np.concatenate(parts)[order] for parts in zip(*found, strict=True))
        return np.concatenate(found)[order]

    def knows_entity(self, rows: Rows) -> Tensor:
        entities = entity_of(self.encoder.features, rows, self.entity_keys).contiguous()
        return self._entities[torch.searchsorted(self._entities, entities)] == entities

    @cached_property
    def _entities(self) -> Tensor:
        """Those of the labelled rows, in order, and then the greatest integer."""
        parts = self.encoder.features, self.table.rows, self.entity_keys
        entities = entity_of(*parts)[self.table.informative & ~is_unnamed(*parts)]
        return torch.cat([entities.unique(), torch.tensor([2**63 - 1])])

    def each_changed(self, change: Callable[["FittedModel"], "FittedModel"]) -> "FittedModel":
        """This model and that for new entities, changed alike."""
        with quietly():
            for_new = self.for_new_entities and change(self.for_new_entities)
        return replace(change(self), for_new_entities=for_new) if for_new else change(self)

    def encoded(self, frame: pd.DataFrame) -> LazyRows:
        if len(frame) <= self.encoder.schema.rows_per_block:
            return LazyRows.of(self.encoder.encode(frame))
        return LazyRows(len(frame), lambda index: self.encoder.encode(frame.iloc[index]))

    def predict(
        self, source: LazyRows, options: PredictOptions, predictor: Predictor | None = None
    ) -> np.ndarray:
        """A prediction, step by step. The answers, (rows, outputs), are for the target to decode."""
        # 1. Put the network on its device, and divide the stored rows into regions. Both are kept.
        runtime = self.runtime(options)
        predictor, spreader = predictor or runtime.predictor, runtime.spreader
        # 2. A classifier with few labels spreads its answers over a large batch, which it takes as a whole.
        answers = spreader.among(source) if spreader and options.transductive else None
        # 3. Otherwise each distinct row goes to its region, a chunk at a time.
        if answers is None:
            answers = predictor.map(partial(self.answer, predictor, spreader), source, options.transductive)
        return answers

    def answer(self, predictor: Predictor, spreader: Spreader | None, chunk: Chunk) -> Tensor:
        # 4. Target-encode the IDs, run the network over the region, and blend in the read-out.
        # An offset is added last, so that neither averaging nor a floor can bend it.
        offsets = chunk.rows.offsets
        rows = chunk.rows if offsets is None else replace(chunk.rows, offsets=0 * offsets)
        _, answers = predictor.attend(chunk._replace(rows=rows))
        answers = answers if offsets is None else self.encoder.target.shift(answers, offsets)
        # 5. Mix a class's probability with the unlabelled rows'. Add what was taken out of a label.
        answers = spreader.with_stored_rows(predictor.network, chunk.rows, answers) if spreader else answers
        if factors := self.calibration.factors:
            answers = answers * answers.new_tensor(factors)
        if self.label_range is not None:
            answers = answers.clamp(*answers.new_tensor(self.label_range))
        return self.encoder.put_back(answers, chunk.rows)

    def knots(self, predictor: Predictor, chunk: Chunk) -> Tensor:
        """(rows, targets, knots): the network's quantiles, before their calibration."""
        knots = predictor.network.quantiles(*predictor.attend(chunk)).mean(0)
        knots = self.calibration.widened(knots, chunk.rows)
        return self.encoder.put_back(knots.movedim(-1, 0), chunk.rows).movedim(0, -1)

    def quantiles(self, source: LazyRows, options: PredictOptions, levels: np.ndarray) -> np.ndarray:
        """(rows, targets, levels), as scaled targets."""
        predictor = self.predictor(options)
        knots = predictor.map(partial(self.knots, predictor), source, options.transductive)
        return self.calibration.quantiles(knots, levels)

    def restore(self, source: LazyRows, options: PredictOptions) -> list[np.ndarray]:
        """Each cell as the network expects it: z-scores (rows, numbers), and probabilities (rows, levels)."""
        predictor = self.predictor(options)

        def cells(chunk: Chunk) -> Tensor:
            numbers, log_probabilities = predictor.network.restore(predictor.attend(chunk)[0])
            return torch.cat([numbers, log_probabilities.exp()], 1).mean(0).T

        restored = predictor.map(cells, source, options.transductive)
        return np.split(restored, [self.encoder.schema.n_numbers], 1)

    def embed(self, source: LazyRows, options: PredictOptions) -> np.ndarray:
        predictor = self.predictor(options)
        return predictor.map(lambda chunk: predictor.network.locate(chunk.rows), source)

    def neighbors(self, source: LazyRows | None, options: PredictOptions, count: int) -> np.ndarray:
        predictor = self.predictor(options)
        return neighbors_of(predictor, source, count) if source else neighbors_within(predictor, count)

    def with_appended(self, inputs: FitInputs, weighted: bool) -> "FittedModel":
        model = self._admitting(inputs, keep=True)
        rows = model.encoder.encode(inputs.frame, inputs.y)
        weights = inputs.weights if weighted else np.full(len(rows), self.table.usual_weight)
        table = self.table.appended(
            rows, model.encoder.usable_weights(rows, torch.tensor(weights)), inputs.kept
        )
        model = model.with_table(table)
        # The stored rows keep their keys, so dividing them again is quick.
        for (hardware, max_context), runtime in list(self._runtimes.items()):
            model.runtime(PredictOptions(hardware, False, max_context), runtime.predictor)
        return model

    def with_replaced(self, given: FitInputs, class_weight: Any) -> "FittedModel":
        """The rows are weighed as `fit` would weigh them. No earlier row stays, not even a held-out one."""
        inputs, places = merge_copies(given, self.encoder.target)
        class_weights = given.class_weights(self.encoder.target, class_weight)
        model = self._admitting(given, keep=False)
        rows = model.encoder.encode(inputs.frame, inputs.y)
        weights = model.encoder.usable_weights(rows, inputs.row_weights(rows, class_weights))
        table = StoredTable.of(given, places, rows, weights, class_weights)
        return replace(model, spreading_guard=None).with_table(table)

    def _admitting(self, inputs: FitInputs, keep: bool) -> "FittedModel":
        """Warns if new context rows have drifted, and lets answers take the signs of their targets."""
        self.drift.warn(inputs.frame, rows=None, statistics=None, is_context=True)
        return replace(self, encoder=self.encoder.admitting(inputs.frame, inputs.y, keep))

    def with_table(self, table: StoredTable) -> "FittedModel":
        """The same weights, over another context."""
        labels, statistics = self.label_range, table.statistics(self.encoder)
        if labels is not None:
            met = np.concatenate([table.rows.labels.numpy(), labels])
            labels = np.stack([np.nanmin(met, 0), np.nanmax(met, 0)])
        return replace(self, table=table, statistics=statistics, label_range=labels, regions=None)

    def predictor(self, options: PredictOptions) -> Predictor:
        return self.runtime(options).predictor

    def runtime(self, options: PredictOptions, earlier: Predictor | None = None) -> Runtime:
        """Made on first use. Only the one for the latest options is kept."""
        key = options.hardware, options.max_context
        with self._lock:
            if key not in self._runtimes:
                self._runtimes.clear()
                self._runtimes[key] = Runtime(self, options, earlier)
            return self._runtimes[key]

    def known_regions(self) -> Regions | None:
        """Those of the latest call, or else those that it was loaded with."""
        return next((runtime.predictor.regions for runtime in list(self._runtimes.values())), self.regions)

    def with_regions(self, max_context: int, dtype: torch.dtype) -> "FittedModel":
        """For saving: the regions are divided now if need be, and so not on every load."""
        if not ((regions := self.known_regions()) and regions.suit(max_context, dtype)):
            network = copy.deepcopy(self.network).to(dtype)
            keys = StoredKeys(network, self.table.rows, KEPT_FLOATS)
            regions = Regions.divide(keys, self.table, replace(self.settings, max_context=max_context))
        return replace(self, regions=regions)

    def get_state(self) -> State:
        return fields_state(replace(self, regions=self.known_regions()))

    @classmethod
    def from_state(cls, state: State) -> "FittedModel":
        """Sizes are compared with the arrays that are really there before anything is built from them."""
        settings, encoder = restore(Settings, state["settings"]), restore(RowEncoder, state["encoder"])
        table = restore(StoredTable, state["table"])
        table.check_saved(encoder)
        network = saved_network(state["network"], settings, encoder.schema)
        built = {"network": network, "statistics": table.statistics(encoder, state["statistics"])}
        model = restore_fields(cls, state, settings=settings, encoder=encoder, table=table, **built)
        if model.regions:
            model.regions.check_saved(len(table))
        return model


def best_loss(history: list[dict[str, Any]]) -> float | None:
    return min((epoch["valid_loss"] for epoch in history if "valid_loss" in epoch), default=None)
