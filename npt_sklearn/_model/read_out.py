"""The read-out: the network's answer, blended with those of two kernels that are solved on each region.

Numbers get a weighted mean, and probabilities a weighted geometric mean. Held-out rows choose the shares.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._hardware import moved_tensors
from .._networks.network import Network, side_by_side
from .._networks.rows import Output, Rows, Schema
from .._plan import Plan
from .._saved import saved
from .._settings import Settings
from .._table.split import Evaluation
from .._threads import in_threads
from ..nn._layers import full_precision
from .kernels import ColumnKernel, Kernel, KeyKernel, Solution
from .regions import Regions, by_region

PRIOR_SHARES = (0.5, 0.25, 0.25)  # of the network, the column kernel and the key kernel. They count as 2 rows
MIN_SHARE = 0.02  # a kernel with less is dropped, which saves its time
SHARPNESS_PRIOR = 0.2  # the prior deviation of its log, so that sharpening needs evidence
# The mean and the deviation of the log of the factor on a distance from a baseline.
TRUST_PRIOR = (math.log(0.35), 0.4)
ROWS_PER_PERIOD = 6  # the rows of one period count as at most so many independent ones


class _Scored(NamedTuple):
    each: Tensor  # (1 + kernels, rows, outputs): the answers to held-out rows
    labels: Tensor
    weights: Tensor


@saved
@dataclass(frozen=True, eq=False)
class ReadOut:
    """The defaults leave the network's answer as it is."""

    kernels: tuple[Kernel, ...] = ()
    shares: tuple[float, ...] = ()  # of the kernels. The network has the rest
    sharpness: float = 1.0  # the power of class probabilities, or the factor on a distance from a baseline
    offsets: tuple[float, ...] = ()  # added to the kernels' log probabilities
    n_rows: float = math.inf  # that it was trained on. No class gets less than 1 / (classes × (n_rows + 1))

    tag = "regions"

    @property
    def share(self) -> float:
        return sum(self.shares)

    def to(self, device: torch.device, dtype: torch.dtype) -> "ReadOut":
        moved = (replace(kernel, **moved_tensors(kernel, device, dtype)) for kernel in self.kernels)
        return replace(self, kernels=tuple(moved))

    def solve(
        self, network: Network, rows: Rows, keys: Tensor, weights: Tensor, known: Sequence[Tensor] = ()
    ) -> list[Solution]:
        """For one region, whose rows come from `Network.for_read_out`. `keys` is (members, rows, width).

        `known` may have each kernel's coefficients, from an earlier solve.
        """
        labels, weights = rows.labels.nan_to_num(), network.schema.weights(rows, weights) * rows.labelled
        pairs = zip_longest(self.kernels, known)
        return [kernel.solve(kernel.points(rows, keys), labels, weights, each) for kernel, each in pairs]

    def answer(
        self, network: Network, solved: list[Solution], rows: Rows, output: Output, own: Tensor
    ) -> Tensor:
        """(rows, outputs), like the network's `own` answers: probabilities or scaled targets."""
        schema, answers = network.schema, own
        if self.kernels or self.sharpness != 1:
            answers = self._blended(schema, self._each(schema, solved, rows, output, own))
        return schema.target.hedged(answers, self.n_rows)

    def attention(
        self, solved: list[Solution], rows: Rows, keys: Tensor, weights: Tensor, itself: Tensor, own: Tensor
    ) -> Tensor:
        """(rows, region's rows): the network's `own` attention, mixed with the kernels' positive weights."""
        blended = (1 - self.share) * own
        for kernel, solution, share in zip(self.kernels, solved, self.shares, strict=True):
            positive = kernel.attention(solution, kernel.points(rows, keys), weights, itself).clamp(min=0)
            blended = blended + share * positive / positive.sum(1, keepdim=True)
        return blended

    def _each(
        self, schema: Schema, solved: list[Solution], rows: Rows, output: Output, own: Tensor
    ) -> Tensor:
        """(1 + kernels, rows, outputs): the network's answers, and then each kernel's."""
        pairs = zip(self.kernels, solved or (), strict=True)
        answers = [kernel.predict(solution, kernel.points(rows, output.keys)) for kernel, solution in pairs]
        if schema.constraints or schema.mean_value:
            answers = [schema.target.shift(each.to(own.dtype), output.effects.mean(0)) for each in answers]
        return torch.stack([own, *(each.to(own.dtype) for each in answers)])

    def _blended(self, schema: Schema, each: Tensor) -> Tensor:
        shares, offsets = each.new_tensor([1 - self.share, *self.shares]), each.new_tensor(self.offsets or 0)
        return schema.target.blend(each, shares.view(-1, *[1] * (each.ndim - 1)), self.sharpness, offsets)

    def trained_on(self, n_rows: int) -> "ReadOut":
        return replace(self, n_rows=n_rows if self.n_rows == math.inf else max(self.n_rows, n_rows))

    def fit(
        self, network: Network, held_out: Evaluation, settings: Settings, plan: Plan
    ) -> tuple["ReadOut", Evaluation]:
        """Learn the kernels and their shares. The evaluation that it returns has the blended answers."""
        schema = network.schema
        of_values = held_out._replace(context_rows=network.for_read_out(held_out.context_rows))
        with torch.enable_grad(), full_precision(held_out.weights):
            on_columns = ColumnKernel.learn(of_values, schema, settings, plan)
        both = ReadOut((on_columns, KeyKernel()), n_rows=self.n_rows)
        on_device = both.to(network.device, network.dtype)
        each, answered = on_device._answer_held_out(network, held_out, settings, plan)

        weights, labels = held_out.weights[: len(answered)] * answered, held_out.rows.labels[: len(answered)]
        n_distinct = min(held_out.n_distinct, int(answered.sum()))
        parts = each[:, answered], labels[answered], weights[answered]
        scored = _Scored(*(part.cpu().double() for part in parts))
        n_independent = min(n_distinct, ROWS_PER_PERIOD * (held_out.n_periods or n_distinct))
        n_independent /= held_out.mean_horizon**0.5  # Forecasts that overlap share their misses.
        chosen = both._choose(schema, scored, n_independent, settings.validation_split == "last")
        answers = schema.target.hedged(chosen._blended(schema, each), self.n_rows)
        kept = [(kernel, share) for kernel, share in zip(chosen.kernels, chosen.shares, strict=True) if share]
        chosen = replace(chosen, kernels=tuple(k for k, _ in kept), shares=tuple(share for _, share in kept))
        return chosen, held_out._replace(answers=answers, weights=weights, n_distinct=n_distinct)

    def _answer_held_out(
        self, network: Network, held_out: Evaluation, settings: Settings, plan: Plan
    ) -> tuple[Tensor, Tensor]:
        """The answers (1 + kernels, ensembles, rows, outputs), and which rows (ensembles, rows) have them.

        Each ensemble divides and solves the context with its own keys, and without its held-out rows.
        So it meets them as a prediction meets new rows, be they new groups or a later time.
        """
        each = held_out.answers.repeat(1 + len(self.kernels), 1, 1, 1)
        answered = torch.zeros_like(held_out.weights[: len(held_out.ensembles)], dtype=torch.bool)
        work = plan.answering()
        wanted = work.steps / len(held_out.ensembles)

        def questions(number: int) -> list[tuple[int, Tensor, Tensor]]:
            """Enough of this ensemble's regions, each with the held-out rows that fall in it."""
            members = held_out.ensembles[number]
            keys, queries = network.context_keys(held_out.context)[members], held_out.output.keys[members]
            useful = held_out.context_weights[members[0]].cpu() > 0
            regions = Regions.of_points(side_by_side(keys).cpu(), useful, settings)
            held = (held_out.weights[members[0]] > 0).nonzero()[:, 0].cpu()
            found = list(by_region(regions.partition.place(side_by_side(queries).cpu()[held]).numpy()))
            n_needed = np.searchsorted(np.cumsum([len(slots) for _, slots in found]), wanted) + 1
            return [(number, regions.rows[place], held[slots]) for place, slots in found[:n_needed]]

        def answer(question: tuple[int, Tensor, Tensor]) -> None:
            number, index, inside = question
            if answered.any() and work.is_late:
                return
            members = held_out.ensembles[number]
            keys = network.context_keys(held_out.context)[:, index]
            weights = held_out.context_weights[members[0]]
            context = network.for_read_out(held_out.context_rows[index], members)
            solved = self.solve(network, context, keys[members], weights[index])
            output = Output(*(part[:, inside][members] for part in held_out.output))
            rows, own = held_out.rows[members[0]][inside], held_out.answers[number, inside]
            each[:, number, inside] = self._each(network.schema, solved, rows, output, own)
            answered[number, inside] = True

        in_threads(answer, chain.from_iterable(in_threads(questions, range(len(held_out.ensembles)))))
        return each, answered

    @torch.enable_grad()
    def _choose(self, schema: Schema, scored: _Scored, n_rows: float, in_time_order: bool) -> "ReadOut":
        """The likeliest shares, sharpness and offsets, given the priors and `n_rows` distinct rows."""
        each, labels, weights = scored.each, scored.labels, scored.weights / scored.weights.sum()
        prior = each.new_tensor(PRIOR_SHARES)
        logits = prior.log().requires_grad_()
        log_sharpness, offsets = (each.new_zeros(size, requires_grad=True) for size in ((), schema.n_outputs))
        centre, deviation = TRUST_PRIOR if schema.has_baseline else (0.0, SHARPNESS_PRIOR)
        log_sharpness.data += centre
        parameters = [logits, log_sharpness, offsets]
        optimiser = torch.optim.LBFGS(parameters, max_iter=20, line_search_fn="strong_wolfe")

        gaps = (each[:1] - each).mean(1) * schema.target.is_off_centre

        def calibration(shares: Tensor) -> tuple[Tensor, Tensor]:
            """In time order, it never sharpens, and shifts only to align the kernels with the network.

            What suited the last period may not hold after a drift.
            """
            is_fixed = schema.mean_value or not (schema.target.can_sharpen or schema.has_baseline)
            sharpness = (0 * log_sharpness if is_fixed else log_sharpness).exp()
            if not in_time_order:
                return sharpness, offsets
            return sharpness.clamp(max=1), sharpness.clamp(max=1) * (shares @ gaps)

        def objective() -> Tensor:
            shares = logits.softmax(0)
            answers = schema.target.blend(each, shares[:, None, None], *calibration(shares))
            surprise = schema.target.surprise(schema.target.hedged(answers, self.n_rows), labels, weights)
            penalty = (((log_sharpness - centre) / deviation).square() + offsets.square().sum()) / 2
            total = surprise + (penalty - 2 * prior @ logits.log_softmax(0)) / n_rows
            optimiser.zero_grad()
            total.backward()
            return total

        optimiser.step(objective)
        shares = logits.detach().softmax(0).nan_to_num(0)
        shares[1:] *= shares[1:] >= MIN_SHARE
        shares /= shares.sum().clamp(min=1e-30)
        chosen = replace(self, shares=tuple(shares[1:].tolist()))
        if not (chosen.share or schema.has_baseline):
            return chosen
        sharpness, shift = calibration(shares)
        return replace(chosen, sharpness=sharpness.item(), offsets=tuple(shift.tolist()))


def has_read_out(network: Network, settings: Settings) -> bool:
    return network.schema.n_outputs > 0 and settings.p_target < 1 and network.attends_locally
