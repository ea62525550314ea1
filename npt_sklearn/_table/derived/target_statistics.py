"""What target encoding counts and solves in one context, and how a row reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from ..._frozen import MAX_RIDGE_CELLS, PRIOR_ROWS
from ..._hardware import moved_tensors
from ..._networks.rows import Rows
from ..._saved import State, restore, saved

if TYPE_CHECKING:
    from .target_encoding import TargetEncoder


@saved
@dataclass(frozen=True, eq=False)
class TargetStatistics:
    """A context's labels, summed by each key's value. The last value stands for all unseen ones."""

    encoder: "TargetEncoder"
    values: Tensor  # (values,), in order
    weights: Tensor  # (values,)
    sums: Tensor  # (values, width): of the labels' deviations from their mean
    mean: Tensor  # (width,)
    novelty: Tensor  # (keys,): the share of rows that are alone with their value
    coefficients: Tensor  # (1 + numbers + level slots + values, width)

    @classmethod
    def count(
        cls, encoder: "TargetEncoder", rows: Rows, labels: Tensor, weights: Tensor
    ) -> "TargetStatistics":
        """The sums, without the ridge, which `solve` adds. `labels` is (rows, width)."""
        values, places, counts = encoder.values_of(rows).unique(return_inverse=True, return_counts=True)
        novelty = (counts == 1)[places].float().mean(0)
        mean = weights.double() @ labels.double() / weights.double().sum().clamp(min=1e-30)
        weighted = weights[:, None] * torch.cat([torch.ones_like(labels[:, :1]), labels - mean], 1)
        totals = weighted.new_zeros(len(values) + 1, weighted.shape[1])
        for key in places.T:
            totals.index_add_(0, key, weighted)
        values = torch.cat([values, torch.tensor([torch.iinfo(torch.int64).max])])
        coefficients = labels.new_zeros(encoder.n_covariates(rows.numbers.shape[1]) + len(values), len(mean))
        weights, sums = totals[:, 0].float(), totals[:, 1:].float()
        return cls(encoder, values, weights, sums, mean.float(), novelty, coefficients)

    def solve(
        self,
        rows: Rows,
        labels: Tensor,
        weights: Tensor,
        terms: Sequence[sparse.csr_matrix] = (),
        term_scales: Sequence[np.ndarray] = (),
    ) -> "TargetStatistics":
        """With the ridge solved on these rows. Given the `terms` of their texts, those are solved for too."""
        from sklearn.linear_model import ridge_regression

        if not len(rows):
            return self
        n_cells = rows.numbers[..., 0].numel() + rows.levels.numel() + len(rows) * len(self.encoder.keys)
        n_cells += sum(part.nnz for part in terms)
        some = np.random.default_rng(0).permutation(len(rows))[: len(rows) * MAX_RIDGE_CELLS // n_cells + 1]
        rows, targets, roots = rows[some], labels[some] - self.mean, weights[some].sqrt().numpy()
        if not terms and rows.text_scores is not None:
            targets = targets - rows.text_scores.sum(1)
        design, scales = self._design(rows, [part[some] for part in terms])
        scales[len(self.coefficients) :] = np.concatenate([[], *term_scales])
        design.data *= scales[design.indices] * np.repeat(roots, design.getnnz(axis=1))
        weighted = roots[:, None] * targets.numpy()
        solved = ridge_regression(design, weighted, self.encoder.ridge, solver="lsqr", tol=1e-3, max_iter=200)
        coefficients = torch.from_numpy(scales[:, None] * solved.reshape(-1, len(scales)).T).float()
        own, of_terms = coefficients.tensor_split([len(self.coefficients)])
        encoder = replace(self.encoder, text_weights=of_terms) if terms else self.encoder
        return replace(self, coefficients=own, encoder=encoder)

    def _design(self, rows: Rows, terms: Sequence[sparse.csr_matrix]) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The ridge's columns, and the prior deviation of each one's coefficient."""
        positions, entries = self._entries(rows, self._find(rows))
        starts = np.arange(len(rows) + 1) * positions.shape[1]
        shape = len(rows), len(self.coefficients)
        design = sparse.csr_matrix((entries.flatten().numpy(), positions.flatten().numpy(), starts), shape)
        design = sparse.hstack([design, *terms], format="csr")
        scales = np.ones(design.shape[1], dtype=np.float32)
        n_dense = 1 + rows.numbers.shape[1]
        scales[1:n_dense] = min(1, 4 / n_dense**0.5) * self.encoder.number_scale
        of_keys = positions[:, positions.shape[1] - len(self.encoder.keys) :]
        scales[of_keys.numpy()] = self.encoder.variances.sqrt().numpy()
        return design, scales

    def encode(self, rows: Rows) -> Rows:
        return rows.working(target_encodings=self.encoder.standardise(self.read(rows)))

    def read(self, rows: Rows) -> Tensor:
        """(rows, encodings), not yet standardised."""
        assert rows.text_scores is not None
        places = self._find(rows)
        weights, prior = self.weights[places], (1 / self.encoder.variances).clamp(*PRIOR_ROWS)
        deviations = self.sums[places] / (weights + prior)[..., None]
        positions, entries = self._entries(rows, places)
        answer = F.embedding_bag(positions, self.coefficients, mode="sum", per_sample_weights=entries)
        effects = self.coefficients[positions[:, positions.shape[1] - len(self.encoder.keys) :]].sum(1)
        of_ridge = torch.cat([answer + rows.text_scores.sum(1), effects, rows.text_scores.flatten(1)], 1)
        if self.encoder.link == "log":  # or the network would take the exponential of a large answer
            of_ridge = of_ridge.asinh()
        if self.encoder.link in ("log", "log of means"):
            deviations = _log_ratio(deviations, self.mean)
        elif self.encoder.link == "logit":
            deviations = _log_ratio(deviations, self.mean) - _log_ratio(-deviations, 1 - self.mean)
        return torch.cat([of_ridge, deviations.flatten(1), weights.log1p()], 1)

    def knows(self, rows: Rows) -> Tensor:
        """(rows, keys): whether the context has the value."""
        return self._find(rows) < len(self.values) - 1

    def to(self, device: torch.device, dtype: torch.dtype) -> "TargetStatistics":
        encoder = replace(self.encoder, **moved_tensors(self.encoder, device, dtype))
        return replace(self, encoder=encoder, **moved_tensors(self, device, dtype))

    def get_state(self) -> State:
        """Only the ridge, since the sums can be counted again exactly."""
        return {"coefficients": self.coefficients.numpy()}

    def with_state(self, state: State) -> "TargetStatistics":
        return replace(self, coefficients=restore(Tensor, state["coefficients"]).view_as(self.coefficients))

    def _find(self, rows: Rows) -> Tensor:
        values = self.encoder.values_of(rows).contiguous()
        places = torch.searchsorted(self.values, values)
        return places.where(self.values[places] == values, len(self.values) - 1)

    def _entries(self, rows: Rows, places: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's coefficients, and what it multiplies them by: 1, or for a number twice its rank."""
        n_numbers = rows.numbers.shape[1]
        dense = torch.arange(1 + n_numbers, device=places.device).expand(places.shape[0], -1)
        slots, first_value = self.encoder.slots_of(rows) + 1 + n_numbers, self.encoder.n_covariates(n_numbers)
        positions = torch.cat([dense, slots, places + first_value], 1)
        padding = 1, positions.shape[1] - 1 - n_numbers
        return positions, F.pad(2 * rows.numbers[..., 2].nan_to_num(), padding, value=1.0)


def _log_ratio(deviations: Tensor, mean: Tensor) -> Tensor:
    return (deviations / mean.clamp(min=1e-12)).clamp(min=-0.999).log1p()
