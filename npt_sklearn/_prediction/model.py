"""All that a fit leaves behind, and the questions that can be put to it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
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
from .memory import check_memory
from .neighbors import neighbors_of, neighbors_within
from .predictor import LazyRows, Predictor, Region
from .read_out import ReadOut
from .table import RowEncoder, StoredTable


class PredictOptions(NamedTuple):
    """The parameters that may change after `fit`."""

    hardware: Hardware
    transductive: bool
    max_context: int


@dataclass(frozen=True, eq=False)
class FittedModel:
    encoder: RowEncoder
    settings: Settings
    network: Network
    table: StoredTable
    label_range: np.ndarray  # (2, outputs): the least and the greatest z-score that it has met
    calibration: np.ndarray | None  # of the quantiles; None without held-out rows or for classes
    history: list[dict[str, Any]]
    read_out: ReadOut
    _predictors: dict[tuple[Hardware, int], Predictor] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def predictor(self, options: PredictOptions) -> Predictor:
        """The cached context for these options' hardware. Only the latest is kept."""
        key = options.hardware, options.max_context
        with self._lock:
            if key not in self._predictors:
                self._predictors.clear()
                self.network.to(options.hardware.device)  # so that a move to the CPU frees the GPU
                settings = replace(self.settings, max_context=options.max_context)
                check_memory(self.encoder.schema, settings, len(self.table), options.hardware, training=False)
                self._predictors[key] = Predictor(
                    self.network, self.table, settings, self.read_out, options.hardware
                )
            return self._predictors[key]

    def source(self, frame: pd.DataFrame) -> LazyRows:
        if len(frame) <= 4096:
            return LazyRows(len(frame), self.encoder.encode(frame).__getitem__)
        return LazyRows(len(frame), lambda index: self.encoder.encode(frame.iloc[index]))

    def predict(self, frame: pd.DataFrame, options: PredictOptions) -> np.ndarray:
        """(rows, outputs): class probabilities, or z-scores."""
        means = self._read(frame, options, lambda network, output, answer: answer)
        # Probabilities are made to sum to 1 in float64, and z-scores kept within the labels met so far.
        if self.encoder.schema.classify:
            return means / means.sum(1, keepdims=True)
        return means.clip(*self.label_range)

    def quantiles(self, frame: pd.DataFrame, options: PredictOptions, levels: np.ndarray) -> np.ndarray:
        """(rows, targets, levels), as z-scores."""

        def knots(network: Network, output: Output, answer: Tensor) -> Tensor:
            return network.quantiles(output._replace(labels=answer.expand_as(output.labels))).mean(0)

        return read_quantiles(self._read(frame, options, knots), levels, self.calibration)

    def restore(self, frame: pd.DataFrame, options: PredictOptions) -> list[np.ndarray]:
        """Each cell as the network expects it: z-scores (rows, numbers), and probabilities (rows, levels)."""

        def cells(network: Network, output: Output, _: Tensor) -> Tensor:
            numbers, log_probabilities = network.restore(output)
            return torch.cat([numbers, log_probabilities.exp()], 1).mean(0).T

        return np.split(self._read(frame, options, cells), [self.encoder.schema.n_numbers], axis=1)

    def embed(self, frame: pd.DataFrame, options: PredictOptions) -> np.ndarray:
        predictor = self.predictor(options)
        return predictor.apply(lambda rows, *_: predictor.network.locate(rows), self.source(frame))

    def neighbors(self, frame: pd.DataFrame | None, options: PredictOptions, count: int) -> np.ndarray:
        if frame is None:
            return neighbors_within(self.predictor(options), self.table, count)
        return neighbors_of(self.predictor(options), self.table, self.source(frame), count)

    def _read(
        self,
        frame: pd.DataFrame,
        options: PredictOptions,
        reader: Callable[[Network, Output, Tensor], Tensor],
    ) -> np.ndarray:
        predictor = self.predictor(options)

        def head(rows: Rows, region: Region, _: np.ndarray) -> Tensor:
            return reader(predictor.network, *predictor.predict(rows, region, options.transductive))

        return predictor.apply(head, self.source(frame))


def label_range(rows: Rows, earlier: np.ndarray | None = None) -> np.ndarray:
    """(2, outputs): the least and the greatest of these rows' labels and of an earlier range."""
    labels = rows.labels.numpy() if earlier is None else np.concatenate([rows.labels.numpy(), earlier])
    return np.stack([np.nanmin(labels, 0), np.nanmax(labels, 0)])
