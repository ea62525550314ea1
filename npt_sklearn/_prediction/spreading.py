"""How rows without labels help each other: each reads the provisional answers of its nearest ones.

This is label spreading (Zhou et al., 2004) in the network's own space. It pays where rows without labels far
outnumber the others, and so show clusters that those are too few to outline.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .._networks.network import Network
from .._networks.rows import Rows
from ..nn._layers import full_precision

MAX_ROWS = 4_096  # without labels, in one graph
MIN_RATIO = 2  # of those to the labelled rows
N_NEAREST, N_ROUNDS = 7, 12
NEIGHBOURS_SHARE = 0.8
REMOTE_SHARE, MAX_REMOTE_SHARE = 0.2, 0.33  # of the labelled rows, and of the others that lie as far out
MAX_HARM = 0.7  # standard errors by which the held-out rows' loss may rise, since they are few


class HeldOut(NamedTuple):
    """Rows that a member has not trained on, with its answers for them. All is (members, rows, ...)."""

    rows: Rows
    weights: Tensor
    answers: Tensor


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
        for _ in range(N_ROUNDS):
            spread = answers.lerp(graph._mean(nearest), NEIGHBOURS_SHARE)
            graph = graph._replace(answers=torch.cat([spread, fixed]))
        return graph, _geometric_mean(answers, spread)

    def read(self, space: Tensor, answers: Tensor) -> Tensor:
        """The new answers of rows outside the graph."""
        return _geometric_mean(answers, answers.lerp(self._mean(self._nearest(space)), NEIGHBOURS_SHARE))

    def resembles(self, space: Tensor) -> Tensor:
        """Whether these rows lie about as near to the graph's as those do to each other. Junk does not."""
        own, other = self._closeness(self.space, itself=True).amax(1), self._closeness(space).amax(1)
        return (other < own.quantile(REMOTE_SHARE)).float().mean() < MAX_REMOTE_SHARE

    def _nearest(self, space: Tensor, *, itself: bool = False) -> Tensor:
        return (
            self._closeness(space, itself=itself)
            .topk(min(N_NEAREST, len(self.space) - 1), sorted=False)
            .indices
        )

    def _closeness(self, space: Tensor, *, itself: bool = False) -> Tensor:
        with full_precision(space):
            closeness = torch.cdist(space, self.space).neg_()
        if itself:
            closeness.diagonal().fill_(-torch.inf)
        return closeness

    def _mean(self, nearest: Tensor) -> Tensor:
        weights = self.weights[nearest, None]
        return (weights * self.answers[nearest]).sum(1) / weights.sum(1)


def is_worth_trying(n_without_labels: int, n_labelled: int) -> bool:
    return min(n_without_labels, MAX_ROWS) >= MIN_RATIO * n_labelled


def describe(network: Network, rows: Rows) -> Tensor:
    """(members, rows, width)."""
    return torch.cat([network.describe(chunk) for chunk in rows.split(network.chunk_size())], 1).to(
        network.dtype
    )


def side_by_side(spaces: Tensor) -> Tensor:
    return spaces.transpose(0, 1).flatten(1)


def helps(held_out: HeldOut, held_spaces: Tensor, spaces: Tensor, answers: Tensor) -> Tensor:
    """Whether held-out rows bear out spreading among these rows. `answers` are each member's own.

    Each member is tried alone, as the others have seen the labels of the rows that it held out.
    """
    changes = []
    for member, space in enumerate(spaces):
        before, labels = held_out.answers[member], held_out.rows.labels[member].nan_to_num()
        after = Graph.spread(space, answers[member], None)[0].read(held_spaces[member], before)
        changes.append(((before.clamp(min=1e-7).log() - after.clamp(min=1e-7).log()) * labels).sum(1))
    weighted = torch.stack(changes) * held_out.weights
    return weighted.sum() < MAX_HARM * weighted.norm()


def _geometric_mean(own: Tensor, spread: Tensor) -> Tensor:
    """The geometric mean, in which a row that is sure of itself yields little."""
    product = (own * spread).sqrt()
    return product / product.sum(1, keepdim=True)
