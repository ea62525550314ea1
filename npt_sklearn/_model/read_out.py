"""The solved read-out: attention over a row's nearest rows, with weights from kernel ridge regression.

A softmax gives weight to every near row, however much they repeat each other, and needs a long fit to become
sharp. Solved weights discount the repeats, and interpolate between the rows from the start.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .._frozen import OUT_OF_REACH, TAPER, TIED_DISTANCE
from .._networks.network import Network, side_by_side
from .._networks.rows import Rows, Schema
from .._saved import State
from .._settings import Settings
from .._table.split import Evaluation
from ..nn._layers import full_precision

MAX_SCORES = {"cpu": 2**20, "cuda": 2**28}  # of queries against candidates, at once
N_SCALINGS = 8
STRIPE = 8
EVALUATION_ROWS = 16_384  # the read-out gains from near rows, so it is fitted on a context of up to this size
RIDGES = (0.01, 0.3)
SHARES = (0.0, 0.15, 0.3, 0.5, 0.7, 0.9)
SHARPNESSES = (1.0, 0.85, 1.15, 1.3, 1.5)
SHARPNESS_PRIOR = 0.2  # the prior deviation of its log, so that a few rows cannot choose an extreme
MAX_ENSEMBLE_SHARPNESS = 1.12


@dataclass(frozen=True)
class ReadOut:
    """How the solved answer joins the network's own. The defaults leave that as it is."""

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
    def from_state(cls, state: State, schema: Schema) -> "ReadOut":
        offsets = tuple(map(float, state["offsets"]))
        if len(offsets) not in (0, schema.n_outputs):
            raise ValueError("Its read-out does not have an offset for each class.")
        return cls(state["share"], state["ridge"], state["sharpness"], offsets)

    def blend(self, own: Tensor, solved: Tensor, schema: Schema) -> Tensor:
        """Both are probabilities or scaled targets, along the last axis."""
        if not schema.classify:
            return own.lerp(solved.clamp(min=0) if schema.loss.has_log_link else solved, self.share)
        return self.sharpen(own.lerp(positive_shares(solved), self.share))

    def sharpen(self, probabilities: Tensor) -> Tensor:
        powers = probabilities**self.sharpness
        if self.offsets:
            powers = powers * powers.new_tensor(self.offsets).exp()
        return powers / powers.sum(-1, keepdim=True)

    def keeping_rates(self, probabilities: Tensor, weights: Tensor) -> "ReadOut":
        """With the offsets by which sharpening these rows leaves each class's mean as it is."""
        powers, wanted = probabilities.double() ** self.sharpness, weights.double() @ probabilities.double()
        factors = torch.ones_like(wanted)
        for _ in range(N_SCALINGS):
            means = factors * ((weights / (powers @ factors)) @ powers)
            factors = factors * (wanted + 1e-12) / (means + 1e-12)
        return replace(self, offsets=tuple(factors.log().nan_to_num(0, 0, 0).tolist()))


class Candidates(NamedTuple):
    """The context, as the read-out searches it. Rows with the same features are one, with a mean label."""

    keys: Tensor  # (candidates, width)
    labels: Tensor  # (candidates, outputs)
    weights: Tensor  # (candidates,): 0 for one that must not be read
    places: Tensor  # (context rows,): the candidate that each is part of

    @classmethod
    def of(cls, keys: Tensor, rows: Rows, weights: Tensor, schema: Schema) -> "Candidates":
        """There are as many candidates as rows, the spare ones without weight, so a GPU need not wait."""
        fingerprints, order = rows.fingerprints.sort(stable=True)
        places = order[torch.searchsorted(fingerprints, rows.fingerprints)]
        weights = weights * rows.labelled
        totals = torch.zeros_like(weights).index_add_(0, places, weights)
        labels = (
            schema.loss.clip_outliers(rows.labels.nan_to_num())
            * (weights / totals[places].clamp(min=1e-30))[:, None]
        )
        return cls(_joint_keys(keys), torch.zeros_like(labels).index_add_(0, places, labels), totals, places)


class Solution(NamedTuple):
    near: Tensor  # (queries, near rows): positions among the candidates
    weights: Tensor  # (ridges, queries, near rows): some may be negative. They sum to 1, or to less amid ties

    def answers(self, candidates: Candidates, own: Tensor) -> Tensor:
        """(ridges, queries, outputs). What the weights leave over goes to the network's `own` answers."""
        weights = self.weights.to(candidates.labels.dtype)
        read = [
            F.embedding_bag(self.near, candidates.labels, mode="sum", per_sample_weights=w) for w in weights
        ]
        return torch.stack(read) + (1 - weights.sum(-1, keepdim=True)) * own


def solve(
    candidates: Candidates, queries: Tensor, count: int, ridges: Sequence[float], barred: Tensor | None = None
) -> Solution:
    """`queries` is (members, rows, width), and `barred` (rows, candidates) marks what a row must not read."""
    queries, room = _joint_keys(queries), MAX_SCORES["cpu" if queries.is_cpu else "cuda"]
    size = max(room // max(len(candidates.keys), 4 * count**2), 16)
    parts = []
    with full_precision(queries):
        for part in (slice(start, start + size) for start in range(0, len(queries), size)):
            index, weights = _nearest(
                candidates, queries[part], count, None if barred is None else barred[part]
            )
            offsets = F.embedding(index, candidates.keys).sub_(queries[part, None])
            parts.append(Solution(index, _kernel_ridge(offsets, weights, ridges)))
    return Solution(torch.cat([part.near for part in parts]), torch.cat([part.weights for part in parts], 1))


def positive_shares(weights: Tensor) -> Tensor:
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


def _kernel_ridge(offsets: Tensor, weights: Tensor, ridges: Sequence[float]) -> Tensor:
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
    factors = [torch.linalg.cholesky_ex(among.add(identity, alpha=ridge)).L for ridge in ridges]
    solved = roots * torch.stack(
        [torch.cholesky_solve(to_query[..., None], factor)[..., 0] for factor in factors]
    )
    to_local_mean = (1 - solved.sum(-1, keepdim=True)) * positive_shares(precisions)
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


def has_read_out(network: Network, settings: Settings) -> bool:
    sees_labels = network.schema.n_outputs > 0 and settings.p_target < 1
    return sees_labels and network.attends_locally and settings.constants.read_out_rows > 0


def fit_read_out(network: Network, held_out: Evaluation, in_time_order: bool) -> tuple[ReadOut, Tensor]:
    """The best of a small grid on the held-out rows, and its answers for them."""
    own, schema = held_out.answers, network.schema
    truth, weights = held_out.rows.labels[: len(own)].nan_to_num(), held_out.weights[: len(own)]
    solved = torch.stack([_solve_held_out(network, held_out, number) for number in range(len(own))], 1)

    def answers(choice: ReadOut) -> Tensor:
        return choice.blend(own, solved[RIDGES.index(choice.ridge)], schema)

    def sharpened(choice: ReadOut, sharpness: float) -> ReadOut:
        plain = replace(choice, sharpness=1.0, offsets=())
        if sharpness == 1:
            return plain
        return replace(plain, sharpness=sharpness).keeping_rates(
            answers(plain).flatten(0, 1), weights.flatten()
        )

    def score(choice: ReadOut) -> Tensor:
        prior = (math.log(choice.sharpness) / SHARPNESS_PRIOR) ** 2 / (2 * held_out.n_distinct)
        return (schema.errors(answers(choice), truth) * weights).sum() / weights.sum() + prior

    # In time order, never sharpen: confidence tuned on the last period may not hold after drift.
    powers = [power for power in SHARPNESSES if power <= 1 or not in_time_order] if schema.classify else [1.0]
    grid = [
        sharpened(ReadOut(share, ridge), p) for share, ridge, p in itertools.product(SHARES, RIDGES, powers)
    ]
    best = grid[int(torch.stack([score(choice) for choice in grid]).nan_to_num(math.inf).argmin())]
    extra = _ensemble_sharpness(network, held_out) if schema.classify and len(own) > 1 else 1
    return sharpened(best, best.sharpness * extra), answers(best)


def _solve_held_out(network: Network, held_out: Evaluation, number: int) -> Tensor:
    """(ridges, rows, outputs): the read-out's answers through one ensemble's keys and training rows."""
    members = held_out.ensembles[number]
    keys, weights = network.context_keys(held_out.context)[members], held_out.context_weights[members[0]]
    candidates = Candidates.of(keys, held_out.context_rows, weights, network.schema)
    solution = solve(candidates, held_out.output.keys[members], network.size.constants.read_out_rows, RIDGES)
    return solution.answers(candidates, held_out.answers[number])


def _ensemble_sharpness(network: Network, held_out: Evaluation) -> float:
    """The sharpness was fitted to single members. Their average needs more, the more they disagree."""
    logits = network.predict(
        held_out.rows[0][: network.chunk_size()].without_labels(), held_out.context
    ).labels
    ensemble = network.average(logits)
    entropy = torch.special.entr(ensemble).sum(-1).mean()
    cross_entropy = -(ensemble * logits.log_softmax(-1)).sum(-1).mean()
    return min(1 + 2 * float((cross_entropy / entropy - 1).nan_to_num().clamp(min=0)), MAX_ENSEMBLE_SHARPNESS)
