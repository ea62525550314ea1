"""The read-out of models of formats 1 and 2.

For each predicted row, it solves a kernel ridge regression on that row's nearest rows, by their keys.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .._frozen import OUT_OF_REACH
from .._hardware import cholesky
from .._model.read_out import ReadOut
from .._networks.network import Network, side_by_side
from .._networks.rows import Output, Rows
from .._saved import saved
from .._targets.classes import Classes
from ..nn._layers import full_precision

MAX_SCORES = {"cpu": 2**20, "cuda": 2**28}  # of queries against candidates, at once
TAPER = 0.25  # the outer share of a neighbourhood, over which a row's weight falls to 0
TIED_DISTANCE = 0.01  # squared distances within this share of each other count as equal


@saved
@dataclass(frozen=True, eq=False)
class LocalReadOut(ReadOut):
    """It has one share, and its offsets are added to the logits."""

    ridge: float = 1.0
    tag = "local"

    def solve(self, network: Network, rows: Rows, keys: Tensor, weights: Tensor, known: Any = ()) -> Any:
        return Candidates.of(keys, rows, weights, network) if self.share else None

    def answer(self, network: Network, candidates: Any, rows: Rows, output: Output, own: Tensor) -> Tensor:
        solved, schema = own, network.schema
        if candidates is not None:
            solved = solve_locally(candidates, output.keys, self.ridge).answers(candidates, own)
        if not isinstance(schema.target, Classes):
            return own.lerp(solved.clamp(min=0) if schema.target.link == "log" else solved, self.share)
        powers = own.lerp(_positive_shares(solved), self.share) ** self.sharpness
        if self.offsets:
            powers = powers * powers.new_tensor(self.offsets).exp()
        return powers / powers.sum(-1, keepdim=True)

    def attention(
        self, candidates: Any, rows: Rows, keys: Tensor, weights: Tensor, itself: Tensor, own: Tensor
    ) -> Tensor:
        weights, places = weights * ~itself, candidates.places
        totals = torch.zeros_like(weights).index_add_(1, places, weights)
        index, solution = solve_locally(candidates, keys, self.ridge, totals == 0)
        solved = torch.zeros_like(own).scatter_(1, index, _positive_shares(solution).to(own.dtype))
        solved = solved[:, places] * weights / totals[:, places].clamp(min=1e-30)  # among duplicates
        return own.lerp(solved, self.share * solution.sum(1, keepdim=True).to(own.dtype))


class Candidates(NamedTuple):
    """The context, as the read-out searches it. Rows with the same features are one, with a mean label."""

    keys: Tensor  # (candidates, width)
    labels: Tensor  # (candidates, outputs)
    weights: Tensor  # (candidates,): 0 for one that must not be read
    places: Tensor  # (context rows,): the candidate that each is part of
    n_nearest: int  # of near rows, for each query

    @classmethod
    def of(cls, keys: Tensor, rows: Rows, weights: Tensor, network: Network) -> "Candidates":
        """There are as many candidates as rows, the spare ones without weight, so a GPU need not wait."""
        fingerprints, order = rows.fingerprints.sort(stable=True)
        places = order[torch.searchsorted(fingerprints, rows.fingerprints)]
        weights = weights * rows.labelled
        totals = torch.zeros_like(weights).index_add_(0, places, weights)
        shares = (weights / totals[places].clamp(min=1e-30))[:, None]
        labels = rows.labels.nan_to_num() * shares
        means = torch.zeros_like(labels).index_add_(0, places, labels)
        return cls(_joint_keys(keys), means, totals, places, network.size.constants.read_out_rows)


class LocalSolution(NamedTuple):
    near: Tensor  # (queries, near rows): positions among the candidates
    weights: Tensor  # (queries, near rows): some may be negative. They sum to 1, or to less amid ties

    def answers(self, candidates: Candidates, own: Tensor) -> Tensor:
        """(queries, outputs). What the weights leave over goes to the network's `own` answers."""
        weights = self.weights.to(candidates.labels.dtype)
        read = F.embedding_bag(self.near, candidates.labels, mode="sum", per_sample_weights=weights)
        return read + (1 - weights.sum(-1, keepdim=True)) * own


def solve_locally(
    candidates: Candidates, queries: Tensor, ridge: float, barred: Tensor | None = None
) -> LocalSolution:
    """`queries` is (members, rows, width), and `barred` (rows, candidates) marks what a row must not read."""
    queries, room = _joint_keys(queries), MAX_SCORES["cpu" if queries.is_cpu else "cuda"]
    size = max(room // max(len(candidates.keys), 4 * candidates.n_nearest**2), 16)
    parts = []
    with full_precision(queries):
        for part in (slice(start, start + size) for start in range(0, len(queries), size)):
            index, weights = _nearest(candidates, queries[part], None if barred is None else barred[part])
            offsets = F.embedding(index, candidates.keys).sub_(queries[part, None])
            parts.append(LocalSolution(index, _kernel_ridge(offsets, weights, ridge)))
    return LocalSolution(*map(torch.cat, zip(*parts, strict=True)))


def _positive_shares(weights: Tensor) -> Tensor:
    positive = weights.clamp(min=0)
    return positive / positive.sum(-1, keepdim=True).clamp(min=1e-20)


def _joint_keys(keys: Tensor) -> Tensor:
    """(members, rows, width) -> (rows, members × width), where a squared distance is the members' mean."""
    return side_by_side(keys) / len(keys) ** 0.5


def _nearest(candidates: Candidates, queries: Tensor, barred: Tensor | None) -> tuple[Tensor, Tensor]:
    """Their positions and weights. As in the network's attention, a light row counts as further off."""
    keys, weights = candidates.keys, candidates.weights
    bias = (weights.clamp(max=1).log() - 0.5 * keys.square().sum(1)).clamp(min=OUT_OF_REACH)
    scores = torch.addmm(bias, queries, keys.T)
    if barred is not None:
        scores.masked_fill_(barred, OUT_OF_REACH)
    best, index = scores.topk(min(candidates.n_nearest, len(keys)), sorted=False)
    return index, weights[index] * (best > OUT_OF_REACH / 2)


def _kernel_ridge(offsets: Tensor, weights: Tensor, ridge: float) -> Tensor:
    """`offsets` (queries, near rows, width) leads from a query to its rows, whose `weights` these are.

    The kernel is Laplace's, as wide as the neighbourhood. With the ridge, the system is positive definite
    whatever the keys are, also if all are the same.
    """
    dtype, offsets = offsets.dtype, offsets.double()  # for the distances of rows that nearly tie
    products = offsets @ offsets.mT
    squares = products.diagonal(dim1=1, dim2=2).clone()
    precisions, radius, distinctness = _taper(squares, weights.double())
    rate, roots = -0.5 / radius.clamp(min=1e-4), precisions.sqrt()
    to_query = (roots * torch.exp(rate * squares.sqrt())).to(dtype)

    products.mul_(-2).add_(squares[:, :, None]).add_(squares[:, None])
    distances = products.to(dtype).clamp_(min=0).sqrt_()
    rate, roots = rate.to(dtype), roots.to(dtype)
    among = distances.mul_(rate[..., None]).exp_().mul_(roots[:, :, None]).mul_(roots[:, None])
    identity = torch.eye(weights.shape[1], dtype=dtype, device=weights.device)
    factor = cholesky(among.add(identity, alpha=ridge), upper=False)
    solved = roots * torch.cholesky_solve(to_query[..., None], factor)[..., 0]
    to_local_mean = (1 - solved.sum(-1, keepdim=True)) * _positive_shares(precisions)
    return distinctness * (solved + to_local_mean)


def _taper(squares: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's precision, from 0 to 1; the neighbourhood's radius; and 1, falling to 0 if all rows tie.

    The furthest row has no precision, so an answer does not jump when another takes its place. Rows that all
    tie may be a chance few of many, and are left to the softmax, which reads them all.
    """
    readable = weights > 0
    remoteness = (squares - 2 * weights.clamp(max=1).log()).where(readable, 0)
    edge = remoteness.amax(1, keepdim=True)
    depths = (edge - remoteness) * readable
    deepest = depths.amax(1, keepdim=True)
    precisions = weights * (depths / (TAPER * deepest + 1e-30)).clamp(max=1)
    furthest, nearest = squares.where(readable, 0).amax(1), squares.where(readable, torch.inf).amin(1)
    distinctness = ((furthest - nearest) / (TIED_DISTANCE * furthest + 1e-6) - 1).clamp(0, 1)[:, None]
    return precisions / (precisions.amax(1, keepdim=True) + 1e-300), edge.sqrt(), distinctness
