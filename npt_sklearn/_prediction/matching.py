"""Attention between datapoints by exact match: a row reads those that share its ID, or a pair of its values.

For each such *key* it gets their weight and their mean label, shrunk towards that of all rows. Means of
related keys say the same thing twice, so it also gets the answer of a ridge model, which is solved on the
context with an effect for each value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from .._networks.rows import Rows

MAX_SOLVED_CELLS = 20_000_000  # of the ridge's design. Beyond them it takes a sample; the means take all
PRIOR_ROWS = (1.0, 5.0)  # the weight of the whole's mean in that of a value, at least and at most
_MIXER = 0x2545F4914F6CDD1D  # an odd number, by which hashes are combined


@dataclass(frozen=True, eq=False)
class MatchPlan:
    """What `fit` decides, and no later context changes."""

    keys: Tensor  # (keys, 2): positions among the IDs and then the levels. A lone ID has its own twice
    variances: Tensor  # (keys,): of a value's effect, over that of the noise
    ridge: float
    projection: Tensor  # (outputs, width): from a label to what is read of it
    level_counts: tuple[int, ...]
    link: str  # of the means: "identity", "log" or "logit"
    text_weights: Tensor  # (terms of all texts, width)
    moments: Tensor  # (2, readings): their mean, and the inverse of their deviation, or 0 for a constant
    limit: float = 8.0  # of a reading, in standard deviations

    @property
    def lone_ids(self) -> list[tuple[int, int]]:
        """For each key that is one ID alone, its position among the keys, and among the IDs."""
        return [(key, first) for key, (first, second) in enumerate(self.keys.tolist()) if first == second]

    def values_of(self, rows: Rows) -> Tensor:
        """(rows, keys): a hash of each key's value, which no other key's values share."""
        assert rows.ids is not None
        first, second = torch.cat([rows.ids, rows.levels], 1)[:, self.keys].unbind(2)
        return ((first ^ first >> 29) * _MIXER + second) * _MIXER + torch.arange(len(self.keys)).to(first)

    def slots_of(self, rows: Rows) -> Tensor:
        """(rows, categorical columns): codes that no other column shares."""
        sizes = rows.levels.new_tensor(self.level_counts) + 1
        return rows.levels + sizes.cumsum(0) - sizes

    def n_covariates(self, n_numbers: int) -> int:
        return 1 + n_numbers + sum(self.level_counts) + len(self.level_counts)

    def text_scores(self, terms: Sequence[sparse.csr_matrix], n_rows: int) -> Tensor:
        """(rows, texts, width)."""
        scores = torch.empty(n_rows, len(terms), self.projection.shape[1], dtype=torch.float32)
        for text, weights in enumerate(
            self.text_weights.split([part.shape[1] for part in terms]) if terms else []
        ):
            scores[:, text] = torch.from_numpy(terms[text] @ weights.numpy())
        return scores

    def standardise(self, readings: Tensor) -> Tensor:
        return ((readings - self.moments[0]) * self.moments[1]).clamp(-self.limit, self.limit)


@dataclass(frozen=True, eq=False)
class Matches:
    """A context, summed by value. The last value stands for all those that it lacks."""

    plan: MatchPlan
    values: Tensor  # (values,), in order
    weights: Tensor  # (values,)
    sums: Tensor  # (values, width): of the labels' deviations from their mean
    mean: Tensor  # (width,)
    novelty: Tensor  # (keys,): the share of rows that are alone with their value
    coefficients: Tensor  # (1 + numbers + level slots + values, width)

    @classmethod
    def count(cls, plan: MatchPlan, rows: Rows, labels: Tensor, weights: Tensor) -> "Matches":
        """With the ridge yet to be solved. `labels` is (rows, width)."""
        values, places, counts = plan.values_of(rows).unique(return_inverse=True, return_counts=True)
        novelty = (counts == 1)[places].float().mean(0)
        mean = weights.double() @ labels.double() / weights.double().sum().clamp(min=1e-30)
        weighted = weights[:, None] * torch.cat([torch.ones_like(labels[:, :1]), labels - mean], 1)
        totals = weighted.new_zeros(len(values) + 1, weighted.shape[1])
        for key in places.T:
            totals.index_add_(0, key, weighted)
        values = torch.cat([values, torch.tensor([torch.iinfo(torch.int64).max])])
        coefficients = labels.new_zeros(plan.n_covariates(rows.numbers.shape[1]) + len(values), len(mean))
        return cls(
            plan, values, totals[:, 0].float(), totals[:, 1:].float(), mean.float(), novelty, coefficients
        )

    def solve(
        self, rows: Rows, labels: Tensor, weights: Tensor, terms: Sequence[sparse.csr_matrix] = ()
    ) -> "Matches":
        """With the ridge solved on these rows. Given the `terms` of their texts, those are solved for too."""
        from sklearn.linear_model import ridge_regression

        if not len(rows):
            return self
        n_cells = rows.numbers[..., 0].numel() + rows.levels.numel() + len(rows) * len(self.plan.keys)
        n_cells += sum(part.nnz for part in terms)
        some = np.random.default_rng(0).permutation(len(rows))[: len(rows) * MAX_SOLVED_CELLS // n_cells + 1]
        rows, targets, roots = rows[some], labels[some] - self.mean, weights[some].sqrt().numpy()
        if not terms and rows.text_scores is not None:
            targets = targets - rows.text_scores.sum(1)
        design, scales = self._design(rows, [part[some] for part in terms])
        design.data *= scales[design.indices] * np.repeat(roots, design.getnnz(axis=1))
        solved = ridge_regression(
            design, roots[:, None] * targets.numpy(), self.plan.ridge, solver="lsqr", tol=1e-3, max_iter=200
        )
        coefficients = torch.from_numpy(scales[:, None] * solved.reshape(-1, len(scales)).T).float()
        own, of_terms = coefficients.tensor_split([len(self.coefficients)])
        return replace(
            self, coefficients=own, plan=replace(self.plan, text_weights=of_terms) if terms else self.plan
        )

    def _design(self, rows: Rows, terms: Sequence[sparse.csr_matrix]) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The ridge's columns, and the prior deviation of each one's coefficient."""
        positions, entries = self._entries(rows, self._find(rows))
        starts = np.arange(len(rows) + 1) * positions.shape[1]
        shape = len(rows), len(self.coefficients)
        design = sparse.csr_matrix((entries.flatten().numpy(), positions.flatten().numpy(), starts), shape)
        design = sparse.hstack([design, *terms], format="csr")
        scales = np.ones(design.shape[1], dtype=np.float32)
        n_dense = 1 + rows.numbers.shape[1]
        scales[1:n_dense] = min(1, 4 / n_dense**0.5)
        scales[positions[:, positions.shape[1] - len(self.plan.keys) :].numpy()] = (
            self.plan.variances.sqrt().numpy()
        )
        return design, scales

    def read(self, rows: Rows) -> Tensor:
        """(rows, readings), not yet standardised."""
        assert rows.text_scores is not None
        places = self._find(rows)
        weights, prior = self.weights[places], (1 / self.plan.variances).clamp(*PRIOR_ROWS)
        deviations = self.sums[places] / (weights + prior)[..., None]
        positions, entries = self._entries(rows, places)
        answer = F.embedding_bag(positions, self.coefficients, mode="sum", per_sample_weights=entries)
        effects = self.coefficients[positions[:, positions.shape[1] - len(self.plan.keys) :]].sum(1)
        answer = answer + rows.text_scores.sum(1)
        if self.plan.link == "log":
            deviations = _log_ratio(deviations, self.mean)
        elif self.plan.link == "logit":
            deviations = _log_ratio(deviations, self.mean) - _log_ratio(-deviations, 1 - self.mean)
        parts = [answer, effects, rows.text_scores.flatten(1), deviations.flatten(1), weights.log1p()]
        return torch.cat(parts, 1)

    def knows(self, rows: Rows) -> Tensor:
        """(rows, keys): whether the context has the value."""
        return self._find(rows) < len(self.values) - 1

    def to(self, device: torch.device, dtype: torch.dtype) -> "Matches":
        def moved(holder: MatchPlan | Matches) -> dict[str, Any]:
            held = {field.name: getattr(holder, field.name) for field in fields(holder)}
            tensors = {name: value for name, value in held.items() if isinstance(value, Tensor)}
            return {
                name: t.to(device, dtype if t.is_floating_point() else None) for name, t in tensors.items()
            }

        return replace(self, plan=replace(self.plan, **moved(self.plan)), **moved(self))

    def _find(self, rows: Rows) -> Tensor:
        values = self.plan.values_of(rows).contiguous()
        places = torch.searchsorted(self.values, values)
        return places.where(self.values[places] == values, len(self.values) - 1)

    def _entries(self, rows: Rows, places: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's coefficients, and what it multiplies them by: 1, or for a number twice its rank."""
        n_numbers = rows.numbers.shape[1]
        dense = torch.arange(1 + n_numbers, device=places.device).expand(len(rows), -1)
        slots, first_value = self.plan.slots_of(rows) + 1 + n_numbers, self.plan.n_covariates(n_numbers)
        positions = torch.cat([dense, slots, places + first_value], 1)
        padding = 1, positions.shape[1] - 1 - n_numbers
        return positions, F.pad(2 * rows.numbers[..., 2].nan_to_num(), padding, value=1.0)


def _log_ratio(deviations: Tensor, mean: Tensor) -> Tensor:
    return (deviations / mean.clamp(min=1e-12)).clamp(min=-0.999).log1p()
