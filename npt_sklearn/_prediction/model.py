"""All that a fit leaves behind, and the questions that can be put to it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._hardware import Hardware
from .._networks.network import Network
from .._networks.rows import Output, Rows
from .._settings import Settings
from .calibration import read_quantiles
from .checks import warn_of_lost_columns
from .explanation import Explainer
from .matching import Matches
from .memory import check_memory
from .neighbors import neighbors_of, neighbors_within
from .predictor import LazyRows, Predictor, Region, rows_per_block
from .read_out import ReadOut
from .spreading import HeldOut
from .table import RowEncoder, StoredTable
from .transduction import Transduction


class PredictOptions(NamedTuple):
    """The parameters that may change after `fit`."""

    hardware: Hardware
    transductive: bool
    max_context: int


IMPORTANCE_EVALUATIONS, IMPORTANCE_ROWS = 20_000, (30, 400)


class _Runtime:
    """A model on some hardware, with what it has worked out there."""

    def __init__(self, model: "FittedModel", options: PredictOptions) -> None:
        model.network.to(options.hardware.device)  # so that a move to the CPU frees the GPU
        settings = replace(model.settings, max_context=options.max_context)
        check_memory(model.network, settings, len(model.table), options.hardware, training=False)
        self.features = model.encoder.features
        self.predictor = Predictor(
            model.network, model.table, model.matches, settings, model.read_out, options.hardware
        )
        spreads = model.held_out is not None and len(self.predictor.region_rows) == 1
        self.transduction = (
            Transduction(self.predictor, model.held_out) if spreads and model.held_out else None
        )
        self.importances: np.ndarray | None = None

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.predictor, self.features.sources, len(self.features.names))


@dataclass(frozen=True, eq=False)
class FittedModel:
    encoder: RowEncoder
    settings: Settings
    network: Network
    table: StoredTable
    label_range: np.ndarray  # (2, outputs): the least and the greatest label that it has met
    calibration: np.ndarray | None  # of the quantiles; None without held-out rows or for classes
    history: list[dict[str, Any]]
    read_out: ReadOut
    held_out: HeldOut | None
    matches: Matches | None
    _runtimes: dict[tuple[Hardware, int], _Runtime] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def _runtime(self, options: PredictOptions) -> _Runtime:
        """Only the latest is kept."""
        key = options.hardware, options.max_context
        with self._lock:
            if key not in self._runtimes:
                self._runtimes.clear()
                self._runtimes[key] = _Runtime(self, options)
            return self._runtimes[key]

    def predictor(self, options: PredictOptions) -> Predictor:
        return self._runtime(options).predictor

    def with_table(self, table: StoredTable) -> "FittedModel":
        """The same weights, over another context."""
        labels = label_range(table.rows, self.label_range)
        return replace(self, table=table, label_range=labels, matches=table.matches(self.encoder))

    def source(self, frame: pd.DataFrame) -> LazyRows:
        """Every call takes its rows from here, once, and so warns once."""
        rows = self.encoder.encode(frame) if len(frame) <= rows_per_block(self.encoder.schema) else None
        warn_of_lost_columns(frame, self.encoder, self.table.level_novelty, rows=rows, matches=self.matches)
        if rows is not None:
            return LazyRows.of(rows)
        return LazyRows(len(frame), lambda index: self.encoder.encode(frame.iloc[index]))

    def predict(self, source: LazyRows, options: PredictOptions) -> np.ndarray:
        """(rows, outputs): class probabilities, or scaled targets."""
        transduction = self._runtime(options).transduction

        def probabilities(network: Network, rows: Rows, output: Output, answer: Tensor) -> Tensor:
            return transduction.with_stored_rows(rows, answer) if transduction else answer

        def means(network: Network, rows: Rows, output: Output, answer: Tensor) -> Tensor:
            return self.with_trend(answer.clamp(*torch.from_numpy(self.label_range).to(answer)), rows)

        if not self.network.schema.classify:
            return self._read(source, options, means)
        shares = transduction.among(source) if transduction and options.transductive else None
        shares = self._read(source, options, probabilities) if shares is None else shares
        return shares / shares.sum(1, keepdims=True)  # so that they sum to 1 in float64

    def explain(
        self, source: LazyRows, options: PredictOptions, decode: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        alone = options._replace(transductive=False)
        return self._runtime(options).explainer.explain(
            source, lambda rows: decode(self.predict(rows, alone))
        )

    def importances(self, options: PredictOptions) -> np.ndarray:
        """The columns' shares of the mean size of the contributions, over some stored rows."""
        runtime = self._runtime(options)
        if runtime.importances is None:
            count = np.clip(IMPORTANCE_EVALUATIONS // len(runtime.explainer.absent), *IMPORTANCE_ROWS)
            n_spare = int(self.table.informative.sum()) // 3
            index = self.table.sample(max(min(int(count), n_spare), 1))
            # They leave the context, or each would find its own label by its IDs.
            others = replace(self.table, weights=self.table.weights.index_fill(0, index[:n_spare], 0))
            rows = LazyRows.of(self.table.rows[index].without_labels())
            contributions, _ = self.with_table(others).explain(rows, options, np.asarray)
            sizes = self.table.weights[index].double().numpy() @ np.abs(contributions).sum(2)
            runtime.importances = sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))
        return runtime.importances.copy()

    def quantiles(self, frame: pd.DataFrame, options: PredictOptions, levels: np.ndarray) -> np.ndarray:
        """(rows, targets, levels), as scaled targets."""

        def knots(network: Network, rows: Rows, output: Output, answer: Tensor) -> Tensor:
            knots = network.quantiles(output._replace(labels=answer.expand_as(output.labels))).mean(0)
            return self.with_trend(knots.movedim(-1, 0), rows).movedim(0, -1)

        return read_quantiles(self._read(self.source(frame), options, knots), levels, self.calibration)

    def with_trend(self, answers: Tensor, rows: Rows) -> Tensor:
        return self.encoder.trend.put_back(answers, rows.numbers) if self.encoder.trend else answers

    def restore(self, frame: pd.DataFrame, options: PredictOptions) -> list[np.ndarray]:
        """Each cell as the network expects it: z-scores (rows, numbers), and probabilities (rows, levels)."""

        def cells(network: Network, rows: Rows, output: Output, _: Tensor) -> Tensor:
            numbers, log_probabilities = network.restore(output)
            return torch.cat([numbers, log_probabilities.exp()], 1).mean(0).T

        return np.split(
            self._read(self.source(frame), options, cells), [self.encoder.schema.n_numbers], axis=1
        )

    def embed(self, frame: pd.DataFrame, options: PredictOptions) -> np.ndarray:
        predictor = self.predictor(options)
        return predictor.apply(lambda rows, *_: predictor.network.locate(rows), self.source(frame))

    def neighbors(self, frame: pd.DataFrame | None, options: PredictOptions, count: int) -> np.ndarray:
        if frame is None:
            return neighbors_within(self.predictor(options), self.table, count)
        return neighbors_of(self.predictor(options), self.table, self.source(frame), count)

    def _read(
        self,
        source: LazyRows,
        options: PredictOptions,
        reader: Callable[[Network, Rows, Output, Tensor], Tensor],
    ) -> np.ndarray:
        predictor = self.predictor(options)

        def head(rows: Rows, region: Region, _: np.ndarray) -> Tensor:
            return reader(predictor.network, rows, *predictor.predict(rows, region, options.transductive))

        return predictor.apply(head, source)


def label_range(rows: Rows, earlier: np.ndarray | None = None) -> np.ndarray:
    """(2, outputs): the least and the greatest of these rows' labels and of an earlier range."""
    labels = rows.labels.numpy() if earlier is None else np.concatenate([rows.labels.numpy(), earlier])
    return np.stack([np.nanmin(labels, 0), np.nanmax(labels, 0)])
