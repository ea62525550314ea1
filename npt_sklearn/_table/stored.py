"""The rows that a model keeps as its context."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .._networks.rows import Rows
from .._saved import State, saved
from .derived.target_statistics import TargetStatistics
from .encoder import RowEncoder
from .inputs import FitInputs
from .split import informative


@saved
@dataclass(frozen=True)
class StoredTable:
    """Encoded rows: those of X, then those of X_val, then those of X_unlabeled."""

    rows: Rows
    weights: Tensor  # (rows,)
    positions: Tensor  # (rows,): where each row stood among those given, counting the ones of weight 0
    n_given: int  # the rows of X, counting the ones of weight 0
    weight_scales: Tensor  # (classes, or 1): the factor from a `sample_weight` to a row's weight here
    usual_weight: float  # the mean `sample_weight`

    @classmethod
    def of(
        cls,
        given: FitInputs,
        places: np.ndarray,
        rows: Rows,
        weights: Tensor,
        class_weights: np.ndarray | None,
    ) -> "StoredTable":
        """From the encoded originals, which `places` points to. Each copy gets a row and its own weight."""
        relative, largest = given.relative_weights, given.weights.max()
        merged = np.bincount(places, relative)
        extras = np.arange(len(merged), len(rows))
        index = np.concatenate([places, extras])
        shares = np.concatenate([relative / merged[places], np.ones(len(extras))])
        positions = np.flatnonzero(np.concatenate([given.kept, np.ones(len(extras), dtype=bool)]))
        mean_merged = (merged / merged.max()).mean() * merged.max()
        scales = (np.ones(1) if class_weights is None else class_weights) / mean_merged / largest
        rows = rows.stored()
        return cls(
            rows if np.array_equal(index, np.arange(len(rows))) else rows[index],
            weights[index] * torch.from_numpy(shares).float(),
            torch.from_numpy(positions),
            len(given.kept),
            torch.from_numpy(scales),
            float(relative.mean() * largest),
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def own(self) -> Tensor:
        """Which of the rows came from X."""
        return (self.positions < self.n_given).nonzero()[:, 0]

    @property
    def informative(self) -> Tensor:
        return informative(self.rows, self.weights)

    @property
    def sample_weights(self) -> Tensor:
        """(rows,): in the user's unit, and without the class weights."""
        scales = self.weight_scales[self.rows.labels.argmax(1) if len(self.weight_scales) > 1 else 0]
        return (self.weights / scales).nan_to_num(self.usual_weight)

    def sample(self, count: int) -> Tensor:
        """The positions of some informative rows, the same each time."""
        return random_subset(self.informative, min(count, int(self.informative.sum())), seed=0)

    def appended(self, rows: Rows, sample_weights: Tensor, kept: np.ndarray) -> "StoredTable":
        """With more rows of X, numbered on from the last labelled one. `kept` is as in `FitInputs`."""
        scales = self.weight_scales[rows.labels.argmax(1) if len(self.weight_scales) > 1 else 0]
        n_labelled = int(self.rows.labelled.sum())  # they come first
        first = max(self.n_given, int(self.positions[n_labelled - 1]) + 1)
        n_given, n_unlabelled = first + len(kept), len(self) - n_labelled
        positions = first + torch.from_numpy(np.flatnonzero(kept)), n_given + torch.arange(n_unlabelled)
        weights = (scales * sample_weights).float()
        return replace(
            self,
            rows=Rows.join([self.rows[:n_labelled], rows, self.rows[n_labelled:]]),
            weights=torch.cat([self.weights[:n_labelled], weights, self.weights[n_labelled:]]),
            positions=torch.cat([self.positions[:n_labelled], *positions]),
            n_given=n_given,
        )

    def statistics(self, encoder: RowEncoder, saved_ridge: State | None = None) -> TargetStatistics | None:
        """The target statistics of these rows. A saved model brings its ridge: a new solve might differ."""
        if encoder.target_encoder is None:
            return None
        useful = slice(None) if self.informative.all() else self.informative
        rows, weights = self.rows[useful], encoder.schema.weights(self.rows, self.weights)[useful]
        labels = encoder.target_encoder.labels_of(rows, encoder.schema)
        rows = encoder.schema.blank_constrained(rows)
        statistics = TargetStatistics.count(encoder.target_encoder, rows, labels, weights)
        return statistics.with_state(saved_ridge) if saved_ridge else statistics.solve(rows, labels, weights)

    def check_saved(self, encoder: RowEncoder) -> None:
        def layout(rows: Rows) -> dict[str, tuple[torch.dtype, torch.Size]]:
            return {name: (tensor.dtype, tensor.shape[1:]) for name, tensor in rows.tensors.items()}

        if layout(self.rows) != layout(encoder.empty_row()) or not 0 < len(self) == len(self.weights):
            raise ValueError("Its training rows do not match its columns.")


def random_subset(preferred: Tensor, size: int, seed: int) -> Tensor:
    """A random subset, which takes other rows only when the `preferred` ones leave room."""
    order = torch.randperm(len(preferred), generator=torch.Generator().manual_seed(seed))
    return order[(~preferred[order]).argsort(stable=True)][:size].sort().values
