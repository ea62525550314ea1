"""Kernel ridge regression over one region, with a kernel on the network's keys or on the columns.

This is attention between datapoints whose weights are solved: a row's answer is ``k(row, region) @ α``, where
``α = (K + noise / weights)⁻¹ labels``. A softmax gives weight to every near row, however much they repeat
each other. Solved weights discount the repeats, and interpolate between the rows.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._frozen import KEY_WIDTH
from .._hardware import cholesky, moved_tensors, quick_cholesky
from .._networks.cells import find_factors
from .._networks.network import side_by_side
from .._networks.rows import Rows, Schema
from .._plan import Plan, Work
from .._saved import saved
from .._settings import Settings
from .._table.split import Evaluation
from ..nn._layers import full_precision

FIRST_AMPLITUDES = (1.0, 0.37, 0.11, 0.11)  # of the smooth term, the linear term, noise and a group's effect
MIN_NOISE = 1e-7  # of the smooth term's variance
SCALE_RATE = 0.25  # This is Adam's learning rate, and so about the furthest that a step moves a log.
FAST_GROWTH, MAX_STRETCHES = 0.4, 5  # A scale that grows at this share of that pace gets more steps.


class Solution(NamedTuple):
    """One kernel, solved on one region."""

    centre: Tensor  # (features,)
    points: Tensor  # (rows, features), around the centre
    squares: Tensor  # (rows,): their squared lengths
    coefficients: Tensor  # (rows, outputs), in float64: they are large, and nearly cancel
    slopes: Tensor  # (features, outputs): the linear term
    mean: Tensor  # (outputs,)


@dataclass(frozen=True, eq=False)
class Kernel(ABC):
    """``similarity(‖a - b‖²) + linear · a·b`` between the points of two rows."""

    noise: float
    linear: float
    is_quick: bool  # whether it is solved in the precision of its points. Up to format 3, all were in float64
    rounding: ClassVar[float]  # a bound on the relative error of the precision that it predicts in

    @abstractmethod
    def points(self, rows: Rows, keys: Tensor) -> Tensor:
        """(rows, features), from the rows or from their `keys`, which are (members, rows, width)."""

    @staticmethod
    @abstractmethod
    def similarity(squares: Tensor) -> Tensor:
        """Of squared distances, which it may overwrite."""

    def solve(self, points: Tensor, labels: Tensor, weights: Tensor, known: Tensor | None = None) -> Solution:
        """A row of weight 0 gets no coefficient, but its label must be finite.

        `known` is the result of `Kernel.kept` for an earlier solution of this region, which spares the solve.
        """
        dtype, labels, weights = points.dtype, labels.to(points.dtype), weights.to(points.dtype)
        with full_precision(points):
            shares = weights / weights.sum().clamp(min=1e-30)
            centre, mean = shares @ points, shares @ labels
            points = points - centre
            coefficients = (
                self._coefficients(points, labels - mean, weights) if known is None else known.double()
            )
            slopes = self.linear * points.double().T @ coefficients
        squares = points.square().sum(1)
        return Solution(centre, points, squares, coefficients, slopes.to(dtype), mean)

    def _coefficients(self, points: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        roots = weights.double().sqrt()[:, None]
        factor = quick_cholesky(self._system(points, roots)) if self.is_quick and points.is_cpu else None
        factor = self._factor(points, roots) if factor is None else factor
        halfway = torch.linalg.solve_triangular(factor.T, (roots * labels).to(factor), upper=False)
        solved = torch.linalg.solve_triangular(factor, halfway, upper=True)
        return (roots.to(solved) * solved).nan_to_num(0, 0, 0).double()

    @staticmethod
    def kept(solution: Solution) -> Tensor:
        """The coefficients, in float32 if that loses nothing."""
        narrow = solution.coefficients.float()
        return narrow if narrow.is_cpu and (narrow == solution.coefficients).all() else solution.coefficients

    def predict(self, solution: Solution, points: Tensor) -> Tensor:
        """(rows, outputs)."""
        with full_precision(points):
            points = points - solution.centre
            similarities = self.similarity(_squared_distances(points, solution.points, solution.squares))
            linear_part = torch.addmm(solution.mean, points, solution.slopes)
            return linear_part + (similarities.double() @ solution.coefficients).to(points.dtype)

    def attention(self, solution: Solution, points: Tensor, weights: Tensor, itself: Tensor) -> Tensor:
        """(rows, region's rows): the weight of each label in each answer. Some are negative.

        `itself` has the same shape, and marks at most one row that each must leave out.
        """
        own, roots = solution.points.double(), weights.double().sqrt()[:, None]
        similarities = self._between((points - solution.centre).double(), own)
        sides = roots * torch.cat([similarities, itself.double()]).T
        solutions = roots * torch.cholesky_solve(sides, self._factor(own, roots), upper=True)
        solved, of_itself = solutions.T.chunk(2)
        # Leaving a row out of the system subtracts the multiple of its own solution that cancels its weight.
        multiples = (solved * itself).sum(1) / (of_itself * itself).sum(1).clamp(min=1e-300)
        solved = solved - multiples[:, None] * of_itself
        shares = weights * ~itself  # of the mean label, which gets what the solved weights leave over
        return solved + (1 - solved.sum(1, keepdim=True)) * shares / shares.sum(1, keepdim=True)

    def _between(self, a: Tensor, b: Tensor) -> Tensor:
        if not self.linear:
            return self.similarity(_squared_distances(a, b, b.square().sum(1)))
        products = a @ b.T
        squares = torch.add(b.square().sum(1), products, alpha=-2).add_(a.square().sum(1, keepdim=True))
        return self.similarity(squares.clamp_(min=0)).add_(products, alpha=self.linear)

    def _factor(self, points: Tensor, roots: Tensor) -> Tensor:
        """The Cholesky factor of the system, in float64."""
        return cholesky(self._system(points.double(), roots))

    def _system(self, points: Tensor, roots: Tensor) -> Tensor:
        """The noise never falls below the rounding error, so in float64 it is always positive definite."""
        system, roots = self._between(points, points), roots.to(points.dtype)
        if not points.is_cpu or (roots != 1).any():
            system.mul_(roots).mul_(roots.T)
        system.diagonal().add_(self.noise + self.rounding * system.trace())
        return system


@saved
@dataclass(frozen=True, eq=False)
class KeyKernel(Kernel):
    """A wide Laplace kernel on the members' keys, which the network has learnt to measure nearness by."""

    noise: float = 0.01
    linear: float = 0.0
    is_quick: bool = True
    tag, rounding = "keys", 1e-7

    def points(self, rows: Rows, keys: Tensor) -> Tensor:
        return side_by_side(keys) / len(keys) ** 0.5  # so that a squared distance is the members' mean

    @staticmethod
    def similarity(squares: Tensor) -> Tensor:
        """Its tip is rounded, because the root would magnify the rounding error of a distance near 0."""
        return squares.add_(0.01).sqrt_().div_(-KEY_WIDTH).exp_()


@saved
@dataclass(frozen=True, eq=False)
class ColumnKernel(Kernel):
    """A Gaussian process on the cells: a Matérn 3/2 kernel plus a linear one, with a scale for each feature.

    The features are each number's z-score and rank, and an indicator for each level and each kind of gap.
    """

    columns: Tensor  # (indicators,): the column of each, numeric columns first
    levels: Tensor  # (2, indicators): the value in `_values` at which each is 1, and how fast it falls to 0
    means: Tensor  # (features,)
    scales: Tensor  # (features,)
    tag, rounding = "columns", 1e-12

    @classmethod
    def learn(cls, held_out: Evaluation, schema: Schema, settings: Settings, plan: Plan) -> "ColumnKernel":
        """Maximise the marginal likelihood of random blocks of context rows, from `for_read_out`."""
        rows = held_out.context_rows
        weights = schema.weights(rows, held_out.context_weights.amax(0))
        rng, index = np.random.default_rng(settings.seed), (weights * rows.labelled).nonzero()[:, 0]
        work = plan.kernel(settings, len(index))
        sample = rows[index[: settings.constants.solved_rows]]
        columns, levels = _find_indicators(sample)
        features = _features(sample, columns, levels)
        # A table of IDs alone has no features, of which `var_mean` would warn.
        variances, means = torch.var_mean(features, 0, correction=0) if features.numel() else features[[0, 0]]
        labels = rows.labels.double()
        label_variances, label_means = torch.var_mean(labels[index], 0, correction=0)
        labels = (labels - label_means) * (weights[:, None] / label_variances.mean().clamp(min=1e-12)).sqrt()

        features, n_rows = features - means, min(plan.kernel_rows, len(features))

        def misfit(scales: Tensor, amplitudes: Tensor) -> Tensor:
            places = rng.choice(len(features), n_rows, replace=False)
            block, points = index[places], features[places] * scales
            parts = labels[block], weights[block], held_out.context_groups[block]
            return schema.target.n_free * _misfit(points, *parts, amplitudes)

        scales, amplitudes = _descend(misfit, variances, len(index), work)
        smooth, linear, noise, of_group = amplitudes.tolist()
        noise, scales = MIN_NOISE + (noise + of_group) / smooth, scales * (variances > 0)
        kernel = cls(noise, linear / smooth, True, columns, levels, means, scales)
        return replace(kernel, **moved_tensors(kernel, torch.device("cpu"), torch.float32))

    def points(self, rows: Rows, keys: Tensor) -> Tensor:
        points = (_features(rows, self.columns, self.levels) - self.means) * self.scales
        # The less noise, the larger the coefficients, and the more digits the similarities need.
        return points if self.noise < KeyKernel.noise else points.to(rows.numbers.dtype)

    @staticmethod
    def similarity(squares: Tensor) -> Tensor:
        distances = squares.mul_(3).sqrt_()
        decay = distances.neg().exp_()
        return distances.add_(1).mul_(decay)


def _descend(
    misfit: Callable[[Tensor, Tensor], Tensor], variances: Tensor, n_rows: int, work: Work
) -> tuple[Tensor, Tensor]:
    """The scales and the amplitudes with the least misfit, which Adam seeks in their logs."""
    # The common scale starts where two rows typically lie about 1 apart.
    common_scale = (-(variances.sum().clamp(min=1e-12).log() + 1) / 2).requires_grad_()
    own_scales = torch.zeros_like(variances, requires_grad=True)
    amplitudes = variances.new_tensor(FIRST_AMPLITUDES).log().requires_grad_()
    optimiser = torch.optim.Adam([common_scale, own_scales, amplitudes], betas=(0.8, 0.95))

    def take_step(rate: float) -> None:
        penalty = own_scales.square().sum() / n_rows  # This is a normal prior, of variance 1/2.
        optimiser.zero_grad()
        (misfit((common_scale + own_scales).exp(), amplitudes.exp()) + penalty).backward()
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()

    # The rate stays flat for as long as some scale still grows fast, as that of a patient's age does.
    half = math.ceil(work.steps / 2)
    for _ in range(MAX_STRETCHES):
        before = (common_scale + own_scales).detach()
        for _ in range(half):
            take_step(SCALE_RATE)
            if work.is_late:
                break
        growth = (common_scale + own_scales).detach() - before
        if work.is_late or not (growth > FAST_GROWTH * SCALE_RATE * half).any():
            break
    for step in range(work.steps - half):
        if not work.is_late:
            take_step(SCALE_RATE * (1 - step / half))
    return (common_scale + own_scales).detach().exp(), amplitudes.detach().exp()


def _values(rows: Rows) -> Tensor:
    """(rows, columns): ranks, which lie within ±1/2, with 2 for a gap; and then the levels' codes."""
    return torch.cat([rows.numbers[..., 2].nan_to_num(2), rows.levels.to(rows.numbers.dtype)], 1)


def _find_indicators(rows: Rows) -> tuple[Tensor, Tensor]:
    """A number has levels if it is a factor. Their indicators overlap, so a value in between gets a blend."""
    factors, found = find_factors(rows.numbers), []
    for column, values in enumerate(_values(rows).T.cpu()):
        distinct = values.unique() if column >= rows.numbers.shape[1] else values[values == 2][:1]
        found += [(column, value, 1) for value in distinct.tolist()]
        found += [(column, rank, len(factors[column])) for rank in factors.get(column, values[:0]).tolist()]
    table = rows.numbers.new_tensor(found).view(-1, 3).T
    return table[0].long(), table[1:].contiguous()


def _features(rows: Rows, columns: Tensor, levels: Tensor) -> Tensor:
    """In float64. The z-score is softly clipped at 6, and the rank is scaled to a variance of about 1."""
    z, _, rank = rows.numbers.nan_to_num().unbind(2)
    indicators = (1 - (_values(rows)[:, columns] - levels[0]).abs() * levels[1]).clamp(min=0)
    return torch.cat([z * (1 + (z / 6).square()).rsqrt(), 3.4 * rank, indicators], 1).double()


def _misfit(points: Tensor, labels: Tensor, weights: Tensor, groups: Tensor, amplitudes: Tensor) -> Tensor:
    """A number with the gradient of the negative log likelihood for each row and output, in its closed form.

    The covariance is `ColumnKernel`'s, of the labels times the roots of their weights. The rows of a group
    share an effect of their own, so that their likeness is not credited to the columns.
    """
    with torch.no_grad():
        (smooth, linear, noise, of_group), products = amplitudes, points @ points.T
        squares, roots = products.diagonal(), weights.double().sqrt()
        distances = torch.add(squares, products, alpha=-2).add_(squares[:, None])
        distances.mul_(3).clamp_(min=0).sqrt_()
        decay, pairs = distances.neg().exp_(), torch.outer(roots, roots)
        are_grouped = groups[:, None] == groups
        matern = distances.add_(1).mul_(decay)
        covariance = (smooth * matern).add_(linear * products).mul_(pairs).add_(of_group * are_grouped)
        covariance.diagonal().add_(noise + MIN_NOISE * smooth)
        inverse = torch.cholesky_inverse(cholesky(covariance), upper=True)
        solved = inverse @ labels
        # This is twice the gradient by the covariance. The gradients by the points and the amplitudes follow.
        gradient = inverse.addmm_(solved, solved.T, alpha=-1 / labels.shape[1]).nan_to_num_(0, 0, 0)
        by_noise, by_group = gradient.trace(), gradient.flatten() @ are_grouped.flatten().double()
        gradient *= pairs
        by_smooth, by_linear = (gradient.flatten() @ each.flatten() for each in (matern, products))
        by_amplitudes = torch.stack([by_smooth + MIN_NOISE * by_noise, by_linear, by_noise, by_group])
        pulls = decay.mul_(gradient).mul_(3 * smooth)
        sums = pulls.sum(1, keepdim=True)
        by_points = 2 * (pulls.add_(linear * gradient) @ points - sums * points)
    return ((points * by_points).sum() + amplitudes @ by_amplitudes) / (2 * len(labels))


def _squared_distances(a: Tensor, b: Tensor, b_squares: Tensor) -> Tensor:
    return torch.addmm(b_squares, a, b.T, alpha=-2).add_(a.square().sum(1, keepdim=True)).clamp_(min=0)
