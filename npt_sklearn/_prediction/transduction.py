"""Spreading answers among the rows of one call, or among the stored rows without labels."""

import math

import numpy as np
import torch
from torch import Tensor

from .._networks.rows import Rows
from .._progress import progress
from .predictor import LazyRows, Predictor
from .spreading import MAX_ROWS, Graph, HeldOut, describe, helps, is_worth_trying, side_by_side


class Transduction:
    """For a classifier with few labelled rows, which all lie in one region."""

    def __init__(self, predictor: Predictor, held_out: HeldOut) -> None:
        self.predictor, table = predictor, predictor.table
        self.held_out = HeldOut(predictor.place(held_out.rows), *(self._place(part) for part in held_out[1:]))
        self.n_labelled = int(table.informative.sum())
        self.stored: Graph | None = None
        unlabelled = table.rows.lacks_label.nonzero()[:, 0]
        if is_worth_trying(len(unlabelled), self.n_labelled):
            with predictor.running():
                rows = predictor.place(table.rows[unlabelled[:: math.ceil(len(unlabelled) / MAX_ROWS)]])
                if spread := self._spread(rows, judge=True):
                    self.stored = spread[0]

    def with_stored_rows(self, rows: Rows, answers: Tensor) -> Tensor:
        if self.stored is None:
            return answers
        return self.stored.read(side_by_side(describe(self.predictor.network, rows)), answers)

    def among(self, source: LazyRows) -> np.ndarray | None:
        """The answers of these rows when they read each other, or None if that is of no use.

        Distinct rows are dealt into graphs by their content, so their order and repeats change nothing.
        """
        if self.stored is not None or not is_worth_trying(source.n_rows, self.n_labelled):
            return None
        with self.predictor.running():
            digests = self.predictor.digest_and_place(source)[0]
            _, first, inverse = np.unique(digests, return_index=True, return_inverse=True)
            if not is_worth_trying(len(first), self.n_labelled):
                return None
            answers: list[np.ndarray] = []
            for index in progress(np.array_split(first, math.ceil(len(first) / MAX_ROWS)), "Predicting"):
                spread = self._spread(self.predictor.place(source.take(index)), judge=not answers)
                if spread is None:
                    return None
                answers.append(spread[1].double().cpu().numpy())
        return np.concatenate(answers)[inverse]

    def _spread(self, rows: Rows, *, judge: bool) -> tuple[Graph, Tensor] | None:
        predictor, network, table = self.predictor, self.predictor.network, self.predictor.table
        labelled, weights = (
            predictor.place(table.rows[table.informative]),
            self._place(table.weights[table.informative]),
        )
        graph = Graph(side_by_side(describe(network, labelled)), labelled.labels, weights)
        spaces = describe(network, rows)
        if judge and not graph.resembles(side_by_side(spaces)):
            return None
        chunks = [
            predictor.predict(chunk, predictor.region(0), False) for chunk in rows.split(network.chunk_size())
        ]
        own = torch.cat([output.labels for output, _ in chunks], 1).softmax(-1)
        if judge and not helps(self.held_out, describe(network, self.held_out.rows), spaces, own):
            return None
        return Graph.spread(side_by_side(spaces), torch.cat([answer for _, answer in chunks]), graph)

    def _place(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.predictor.hardware.device, self.predictor.hardware.dtype)
