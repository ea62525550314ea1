"""FROZEN: the read-out of models of formats 1 and 2. No new fit uses it.

For each predicted row, it solves a kernel ridge regression on that row's nearest rows, by their keys.
"""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .._frozen import OUT_OF_REACH, TAPER, TIED_DISTANCE
from .._networks.network import Network, side_by_side
from .._networks.rows import Output, Rows, Schema
from .._saved import State
from .._table.split import Evaluation
from ..nn._layers import full_precision

MAX_SCORES = {"cpu": 2**20, "cuda": 2**28}  # of queries against candidates, at once
STRIPE = 8


@dataclass(frozen=True)
class LocalReadOut:
    """How the solved answer joins the network's own. Its methods are those of `ReadOut`."""

    share: float = 0.0
    ridge: float = 1.0
    sharpness: float = 1.0  # the power of the class probabilities: an inverse temperature
    offsets: tuple[float, ...] = ()  # added to the logits, so that sharpening keeps each class's mean

    def __post_init__(self) -> None:
        if not (0 <= self.share < 1 and 1e-3 <= self.ridge <= 1e3 and 0.1 <= self.sharpness <= 10):
            raise ValueError(f"{self} is out of range.")

    def get_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State, schema: Schema) -> "LocalReadOut":
        offsets = tuple(map(float, state["offsets"]))
        if len(offsets) not in (0, schema.n_outputs):
            raise ValueError("Its read-out does not have an offset for each class.")
        return cls(state["share"], state["ridge"], state["sharpness"], offsets)

    def to(self, device: torch.device, dtype: torch.dtype) -> "LocalReadOut":
        return self

    def around(self, rows: Rows, shares: Tensor) -> "LocalReadOut":
        return self

    def trained_on(self, n_rows: int) -> "LocalReadOut":
        return self

    def fit(self, network: Network, held_out: Evaluation, *_: Any) -> tuple["LocalReadOut", Evaluation]:
        """In a warm start with X_val. It stays as it is, and answers those rows for the calibration."""
        keys, weights = network.context_keys(held_out.context), held_out.context_weights[0]
        candidates = self.solve(network, held_out.context_rows, keys, weights)
        answers = self.answer(network, candidates, held_out.rows[0], held_out.output, held_out.answers[0])
        return self, held_out._replace(answers=answers[None])

    def solve(self, network: Network, rows: Rows, keys: Tensor, weights: Tensor) -> Any:
        return Candidates.of(keys, rows, weights, network) if self.share else None

    def answer(self, network: Network, candidates: Any, rows: Rows, output: Output, own: Tensor) -> Tensor:
        solved, schema = own, network.schema
        if candidates is not None:
            solved = solve_locally(candidates, output.keys, self.ridge).answers(candidates, own)
        if not schema.classify:
            return own.lerp(solved.clamp(min=0) if schema.loss.has_log_link else solved, self.share)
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
        labels = network.schema.loss.clip_outliers(rows.labels.nan_to_num()) * shares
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
    count = candidates.n_nearest
    queries, room = _joint_keys(queries), MAX_SCORES["cpu" if queries.is_cpu else "cuda"]
    size = max(room // max(len(candidates.keys), 4 * count**2), 16)
    parts = []
    with full_precision(queries):
        for part in (slice(start, start + size) for start in range(0, len(queries), size)):
            index, weights = _nearest(
                candidates, queries[part], count, None if barred is None else barred[part]
            )
            offsets = F.embedding(index, candidates.keys).sub_(queries[part, None])
            parts.append(LocalSolution(index, _kernel_ridge(offsets, weights, ridge)))
    return LocalSolution(*map(torch.cat, zip(*parts, strict=True)))


def _positive_shares(weights: Tensor) -> Tensor:
    positive = weights.clamp(min=0)
    return positive / positive.sum(-1, keepdim=True).clamp(min=1e-20)


def _joint_keys(keys: Tensor) -> Tensor:
    """(members, rows, width) -> (rows, members × width), where a squared distance is the members' mean."""
    return side_by_side(keys) / len(keys) ** 0.5


def _nearest(
    candidates: Candidates, queries: Tensor, count: int, barred: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Their positions and weights. As in the network's attention, a light row counts as further off."""
    keys, weights = candidates.keys, candidates.weights
    bias = (weights.clamp(max=1).log() - 0.5 * keys.square().sum(1)).clamp(min=OUT_OF_REACH)
    scores = torch.addmm(bias, queries, keys.T)
    if barred is not None:
        scores.masked_fill_(barred, OUT_OF_REACH)
    best, index = _top(scores, min(count, len(keys)))
    return index, weights[index] * (best > OUT_OF_REACH / 2)


def _top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk`, which is slow on long rows. The best scores lie in the stripes with the best maxima."""
    n_stripes = scores.shape[1] // STRIPE
    if n_stripes < 4 * count or scores.shape[1] % STRIPE or len(scores) < STRIPE:
        return scores.topk(count, sorted=False)
    stripes = scores.view(-1, STRIPE, n_stripes).amax(1).topk(count, sorted=False).indices
    index = (stripes[:, None] + n_stripes * torch.arange(STRIPE, device=scores.device)[:, None]).flatten(1)
    best, places = scores.gather(1, index).topk(count, sorted=False)
    return best, index.gather(1, places)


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

    distances = (
        products.mul_(-2).add_(squares[:, :, None]).add_(squares[:, None]).to(dtype).clamp_(min=0).sqrt_()
    )
    rate, roots = rate.to(dtype), roots.to(dtype)
    among = distances.mul_(rate[..., None]).exp_().mul_(roots[:, :, None]).mul_(roots[:, None])
    identity = torch.eye(weights.shape[1], dtype=dtype, device=weights.device)
    factor = torch.linalg.cholesky_ex(among.add(identity, alpha=ridge)).L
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
