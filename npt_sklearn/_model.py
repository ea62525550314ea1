"""All that a fit leaves behind, and the questions that can be put to it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ._calibration import read_quantiles
from ._examples import Coder, Examples
from ._hardware import Hardware
from ._inference import Predictor, Region, Source
from ._limits import check_memory
from ._settings import Settings
from .nn._network import Network
from .nn._peers import PEER_GROUP
from .nn._rows import Output, Rows


class Query(NamedTuple):
    """The parameters that may change after `fit`."""

    hardware: Hardware
    transductive: bool
    max_context: int


@dataclass(frozen=True, eq=False)
class Model:
    coder: Coder
    settings: Settings
    network: Network
    examples: Examples
    label_range: np.ndarray  # (2, outputs): the least and the greatest z-score that it has met
    calibration: np.ndarray | None  # of the quantiles; None without held-out rows or for classes
    history: list[dict[str, Any]]
    _predictors: dict[tuple[Hardware, int], Predictor] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def predictor(self, query: Query) -> Predictor:
        """The cached context for this query's hardware. Only the latest is kept."""
        key = query.hardware, query.max_context
        with self._lock:
            if key not in self._predictors:
                self._predictors.clear()
                self.network.to(query.hardware.device)  # so that a move to the CPU frees the GPU
                settings = replace(self.settings, max_context=query.max_context)
                check_memory(self.coder.schema, settings, len(self.examples), query.hardware, training=False)
                self._predictors[key] = Predictor(self.network, self.examples, settings, query.hardware)
            return self._predictors[key]

    def source(self, frame: pd.DataFrame) -> Source:
        if len(frame) <= 4096:
            return Source(len(frame), self.coder.encode(frame).__getitem__)
        return Source(len(frame), lambda index: self.coder.encode(frame.iloc[index]))

    def predict(self, frame: pd.DataFrame, query: Query) -> np.ndarray:
        """(rows, outputs): class probabilities, or z-scores."""
        return self._finish(self._read(frame, query, lambda network, output: network.average(output.labels)))

    def _finish(self, means: np.ndarray) -> np.ndarray:
        """Make probabilities sum to 1 in float64, and keep z-scores within the labels met so far."""
        if self.coder.schema.classify:
            return means / means.sum(1, keepdims=True)
        return means.clip(*self.label_range)

    def quantiles(self, frame: pd.DataFrame, query: Query, levels: np.ndarray) -> np.ndarray:
        """(rows, targets, levels), as z-scores."""
        knots = self._read(frame, query, lambda network, output: network.quantiles(output).mean(0))
        return read_quantiles(knots, levels, self.calibration)

    def restore(self, frame: pd.DataFrame, query: Query) -> list[np.ndarray]:
        """Each cell as the network expects it: z-scores (rows, numbers), and probabilities (rows, levels)."""

        def cells(network: Network, output: Output) -> Tensor:
            numbers, log_probabilities = network.restore(output)
            return torch.cat([numbers, log_probabilities.exp()], 1).mean(0).T

        return np.split(self._read(frame, query, cells), [self.coder.schema.n_numbers], axis=1)

    def embed(self, frame: pd.DataFrame, query: Query) -> np.ndarray:
        predictor = self.predictor(query)
        return predictor.apply(lambda rows, *_: predictor.network.locate(rows), self.source(frame))

    def neighbors(
        self, frame: pd.DataFrame | None, query: Query, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The labelled rows with the most attention. Without a frame: for each row of X, itself aside."""
        predictor, labelled, own = self.predictor(query), self.examples.informative, self.examples.own
        available = min(int(labelled[region.rows].sum()) for region in predictor.regions) - (frame is None)
        if count > available:
            raise ValueError(f"n_neighbors is {count}, but a row attends to only {available} labelled rows.")

        def strongest(rows: Rows, region: Region, index: np.ndarray) -> Tensor:
            barred = ~labelled[region.rows].expand(len(rows), -1)
            if frame is None:
                barred = barred | (own[index, None] == region.rows)
            parts = zip(rows.split(64), barred.to(rows.levels.device).split(64), strict=True)
            logits = (
                predictor.network.attention(r, region.context).masked_fill(b, -torch.inf) for r, b in parts
            )
            weights = torch.cat([part.softmax(-1).mean(0).cpu() for part in logits])
            top = weights.masked_fill(barred, -1).topk(count)
            return torch.stack([top.values.double(), self.examples.positions[region.rows[top.indices]]], 1)

        if frame is None:
            stored = Source(len(own), lambda index: self.examples.rows[own[index]].without_labels())
            found = np.tile([[np.nan], [-1]], (self.examples.n_given, 1, count))
            found[self.examples.positions[own].numpy()] = predictor.apply(strongest, stored, distinct=False)
        else:
            found = predictor.apply(strongest, self.source(frame))
        return found[:, 0], found[:, 1].astype(np.int64)

    def _read(
        self, frame: pd.DataFrame, query: Query, reader: Callable[[Network, Output], Tensor]
    ) -> np.ndarray:
        predictor, n_peers = self.predictor(query), PEER_GROUP if query.transductive else 0

        def head(rows: Rows, region: Region, _: np.ndarray) -> Tensor:
            return reader(predictor.network, predictor.network.predict(rows, region.context, n_peers))

        return predictor.apply(head, self.source(frame))


def label_range(rows: Rows, earlier: np.ndarray | None = None) -> np.ndarray:
    """(2, outputs): the least and the greatest of these rows' labels and of an earlier range."""
    labels = rows.labels.numpy() if earlier is None else np.concatenate([rows.labels.numpy(), earlier])
    return np.stack([np.nanmin(labels, 0), np.nanmax(labels, 0)])
