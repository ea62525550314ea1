"""Label spreading (Zhou et al., 2004): unlabelled rows mix their answers with those of their nearest rows.

It works in the network's hidden space. It pays where unlabelled rows far outnumber the labelled ones, and so
show clusters that those are too few to outline. The rows are those of one call, or those of `X_unlabeled`.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._frozen import (
    GRAPH_NEIGHBOURS,
    GRAPH_ROWS,
    MAX_HARM,
    MAX_REMOTE_SHARE,
    NEIGHBOURS_SHARE,
    REMOTE_SHARE,
    SPREADING_ROUNDS,
    UNLABELLED_RATIO,
)
from .._networks.network import Network, side_by_side
from .._networks.rows import Rows
from .._progress import progress
from .._saved import saved
from .._table.split import Evaluation
from .._targets.classes import Classes
from ..nn._layers import full_precision
from .predictor import Chunk, LazyRows, Predictor

MAX_CLASS_SHIFT = 3.0  # standard errors, by which a batch's mix of classes may differ from the held-out rows'


@saved
@dataclass(frozen=True, eq=False)
class SpreadingGuard:
    """Held-out rows with each member's answers, which judge a batch. All tensors are (members, rows, ...)."""

    rows: Rows
    weights: Tensor
    answers: Tensor
    max_class_shift: float | None  # None in a model of format 2, which does not compare the classes

    @classmethod
    def fit(cls, network: Network, held_out: Evaluation) -> "SpreadingGuard | None":
        """None, and so no spreading, unless this is a classifier with few labelled rows.

        Nor with target encodings or monotone columns. The graph's space lacks them, so it would mix rows that
        differ in them.
        """
        has_few_labels = _is_worth_trying(GRAPH_ROWS, int(held_out.context_rows.labelled.sum()))
        schema = network.schema
        if (
            not (isinstance(schema.target, Classes) and has_few_labels)
            or held_out.rows.dates is not None
            or schema.n_target_encodings
            or schema.constraints
            or schema.mean_value
        ):
            return None
        some = slice(None), slice(GRAPH_ROWS // 10)
        rows, answers = held_out.rows.without_extras()[some], held_out.output.scores.softmax(-1)[some]
        guard = cls(rows, held_out.weights[some], answers, MAX_CLASS_SHIFT)
        return guard.to(torch.device("cpu"), torch.float32)

    def to(self, device: torch.device, dtype: torch.dtype) -> "SpreadingGuard":
        weights, answers = self.weights.to(device, dtype), self.answers.to(device, dtype)
        return replace(self, rows=self.rows.to(device, dtype), weights=weights, answers=answers)

    def has_usual_classes(self, answers: Tensor) -> bool:
        """Whether each class has about its usual mean probability. `answers` is (members, rows, classes).

        Spreading pulls every row towards the classes around it. In a batch that was picked by class, a row's
        answer would then depend on how the batch was picked.
        """
        if self.max_class_shift is None:
            return True
        held, batch = self.answers[self.weights > 0], answers.flatten(0, 1)
        variance = torch.maximum(held.var(0, correction=0), batch.var(0, correction=0))
        n_held = len(self.rows.fingerprints[self.weights > 0].unique())
        standard_error = (variance * (1 / n_held + 1 / answers.shape[1])).sqrt()
        return bool(((batch.mean(0) - held.mean(0)).abs() <= self.max_class_shift * standard_error).all())

    def finds_no_harm(self, network: Network, spaces: Tensor, answers: Tensor) -> Tensor:
        """Whether the held-out rows do about as well or better when they use the batch's graph.

        Each member is tried alone, since the others have seen the labels of the rows that it held out.
        """
        changes, held_spaces = [], _spaces(network, self.rows)
        for member, space in enumerate(spaces):
            before, labels = self.answers[member], self.rows.labels[member].nan_to_num()
            after = Graph.spread(space, answers[member], None)[0].read(held_spaces[member], before)
            changes.append(((before.clamp(min=1e-7).log() - after.clamp(min=1e-7).log()) * labels).sum(1))
        weighted = torch.stack(changes) * self.weights
        return weighted.sum() < MAX_HARM * weighted.norm()


class Spreader:
    """Spreads a classifier's answers, on its device. All its labelled rows lie in one region."""

    def __init__(self, predictor: Predictor, guard: SpreadingGuard) -> None:
        self.predictor, table = predictor, predictor.table
        self.guard = guard.to(predictor.hardware.device, predictor.hardware.dtype)
        self.n_labelled = int(table.informative.sum())
        self.stored: Graph | None = None  # over the rows of X_unlabeled
        unlabelled = table.rows.lacks_label.nonzero()[:, 0]
        if _is_worth_trying(len(unlabelled), self.n_labelled):
            with predictor.running():
                rows = predictor.place(table.rows[unlabelled[:: math.ceil(len(unlabelled) / GRAPH_ROWS)]])
                if spread := self._spread(rows, judge=True):
                    self.stored = spread[0]

    def with_stored_rows(self, network: Network, rows: Rows, answers: Tensor) -> Tensor:
        return self.stored.read(side_by_side(_spaces(network, rows)), answers) if self.stored else answers

    def among(self, source: LazyRows) -> np.ndarray | None:
        """The answers of these rows after spreading among them, or None if that is of no use.

        Distinct rows are dealt into graphs by their digests, so their order and repeats change nothing.
        """
        if self.stored is not None or not _is_worth_trying(source.n_rows, self.n_labelled):
            return None
        with self.predictor.running():
            digests = self.predictor.survey(source)[0]
            _, first, inverse = np.unique(digests, return_index=True, return_inverse=True)
            if not _is_worth_trying(len(first), self.n_labelled):
                return None
            answers: list[np.ndarray] = []
            for index in progress(np.array_split(first, math.ceil(len(first) / GRAPH_ROWS)), "Predicting"):
                spread = self._spread(self.predictor.place(source.take(index)), judge=not answers)
                if spread is None:
                    return None
                answers.append(spread[1].double().cpu().numpy())
        return np.concatenate(answers)[inverse]

    def _spread(self, rows: Rows, *, judge: bool) -> tuple["Graph", Tensor] | None:
        predictor, network, table = self.predictor, self.predictor.network, self.predictor.table
        labelled = predictor.place(table.rows[table.informative])
        weights = table.weights[table.informative].to(labelled.labels)
        graph = Graph(side_by_side(_spaces(network, labelled)), labelled.labels, weights)
        spaces, guard = _spaces(network, rows), self.guard
        if judge and not graph.resembles(side_by_side(spaces)):
            return None
        parts = rows.split(network.chunk_size())
        chunks = [predictor.attend(Chunk(part, predictor.region(0))) for part in parts]
        own = torch.cat([output.scores for output, _ in chunks], 1).softmax(-1)
        if judge and not (guard.has_usual_classes(own) and guard.finds_no_harm(network, spaces, own)):
            return None
        return Graph.spread(side_by_side(spaces), torch.cat([answer for _, answer in chunks]), graph)


def _spaces(network: Network, rows: Rows) -> Tensor:
    return network.describe(rows).to(network.dtype)


class Graph(NamedTuple):
    """Rows with and without labels, and each one's label or spread answer."""

    space: Tensor  # (rows, width)
    answers: Tensor  # (rows, classes)
    weights: Tensor  # (rows,)

    @classmethod
    def spread(cls, space: Tensor, answers: Tensor, labelled: "Graph | None") -> tuple["Graph", Tensor]:
        """The graph, and the new answers of the rows given."""
        graph = cls(space, answers, torch.ones_like(answers[:, 0]))
        if labelled is not None:
            graph = cls(*map(torch.cat, zip(graph, labelled, strict=True)))
        nearest, fixed = graph._nearest(space, itself=True), graph.answers[len(space) :]
        spread = answers
        for _ in range(SPREADING_ROUNDS):
            spread = answers.lerp(graph._mean(nearest), NEIGHBOURS_SHARE)
            graph = graph._replace(answers=torch.cat([spread, fixed]))
        return graph, _geometric_mean(answers, spread)

    def read(self, space: Tensor, answers: Tensor) -> Tensor:
        """The new answers of rows outside the graph."""
        return _geometric_mean(answers, answers.lerp(self._mean(self._nearest(space)), NEIGHBOURS_SHARE))

    def resembles(self, space: Tensor) -> Tensor:
        """Whether few of these rows lie further from the graph than its own most remote rows. Junk fails."""
        own, other = self._closeness(self.space, itself=True).amax(1), self._closeness(space).amax(1)
        return (other < own.quantile(REMOTE_SHARE)).float().mean() < MAX_REMOTE_SHARE

    def _nearest(self, space: Tensor, *, itself: bool = False) -> Tensor:
        count = min(GRAPH_NEIGHBOURS, len(self.space) - 1)
        return self._closeness(space, itself=itself).topk(count, sorted=False).indices

    def _closeness(self, space: Tensor, *, itself: bool = False) -> Tensor:
        with full_precision(space):
            closeness = torch.cdist(space, self.space).neg_()
        if itself:
            closeness.diagonal().fill_(-torch.inf)
        return closeness

    def _mean(self, nearest: Tensor) -> Tensor:
        weights = self.weights[nearest, None]
        return (weights * self.answers[nearest]).sum(1) / weights.sum(1)


def _is_worth_trying(n_without_labels: int, n_labelled: int) -> bool:
    return min(n_without_labels, GRAPH_ROWS) >= UNLABELLED_RATIO * n_labelled


def _geometric_mean(own: Tensor, spread: Tensor) -> Tensor:
    """With a geometric mean, a confident answer changes little."""
    product = (own * spread).sqrt()
    return product / product.sum(1, keepdim=True)
