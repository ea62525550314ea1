"""The small linear models of encoded rows on which a baseline rests."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from ..._encoding.columns.quantity import Quantity
from ..._encoding.evidence import EVIDENCE_ROWS
from ..._encoding.features import FeatureEncoder
from ..._networks.rows import Rows
from ..._saved import saved

MAX_COVARIATES = 6
COVARIATE_LEVELS = 12  # A category with more levels than this gives no covariates.
COVARIATE_Z = 2.0  # By so many standard errors, a covariate's changes must go with those of the labels.
WILD_REACH = 10  # A number is wild if it lies this many times their range beyond the usual ones.
FITTED_ROWS, SERIES_FOLDS = 20_000, 5


@saved
@dataclass(frozen=True, eq=False)
class Covariates:
    """The numbers and levels that move a series' forecast as they change, such as a price or a promotion."""

    positions: tuple[int, ...]  # Their columns.
    slots: Tensor  # Their places among the levels and then the numbers.
    codes: Tensor  # The level that each indicates, or 0 for a number.
    shifts: Tensor  # For a number that is taken in logs, what makes its z-score count from 0. Otherwise 0.
    floors: Tensor  # The least value whose log is taken.
    limits: Tensor  # (covariates, 2): a value beyond them is wild, and counts as a gap.

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def _tensors(self) -> tuple[Tensor, ...]:
        return self.slots, self.codes, self.shifts, self.floors, self.limits

    def of(self, rows: Rows) -> Tensor:
        """The covariates, (rows, covariates), with NaN for a gap."""
        numbers, levels = rows.numbers[..., 0], rows.levels.to(rows.numbers.dtype)
        slots, codes, shifts, floors, limits = (part.to(numbers.device) for part in self._tensors)
        cells = torch.cat([levels.where(rows.levels > 0, torch.nan), numbers], 1).index_select(1, slots)
        logs = (cells + shifts).maximum(floors).log() - shifts.clamp(min=1e-30).log()
        amounts, indicated = logs.where(shifts > 0, cells), (cells == codes).to(cells.dtype)
        is_tame = (amounts >= limits[:, 0]) & (amounts <= limits[:, 1]) & ~cells.isnan()
        return indicated.where(codes > 0, amounts).where(is_tame, torch.nan)

    @classmethod
    def choose(
        cls,
        rows: Rows,
        features: FeatureEncoder,
        values: np.ndarray,
        series: np.ndarray,
        visible: np.ndarray,
        barred: Collection[int],
        in_logs: bool,
    ) -> "Covariates":
        """Those whose changes within a series go best with the labels'. The rows are in time order."""
        index = np.flatnonzero(visible)
        index = index[np.argsort(series[index], kind="stable")][:EVIDENCE_ROWS]
        every = cls._candidates(rows, features, barred, in_logs)._limited(rows[index])
        table = pd.DataFrame(np.hstack([values[index], every.of(rows[index])]))
        changes = table.groupby(series[index]).diff()
        sizes = changes.abs().groupby(series[index]).transform("mean")
        labels, columns = np.split((changes / sizes).clip(-10, 10).to_numpy(), [values.shape[1]], 1)
        labels, columns = (np.nan_to_num(x - pd.DataFrame(x).mean().to_numpy()) for x in (labels, columns))
        evidence = (np.abs(columns.T @ labels) / np.sqrt(columns.T**2 @ labels**2 + 1e-12)).max(1)
        best = [i for i in np.argsort(-evidence, kind="stable")[:MAX_COVARIATES] if evidence[i] > COVARIATE_Z]
        return cls(tuple(every.positions[i] for i in best), *(part[best] for part in every._tensors))

    @classmethod
    def _candidates(
        cls, rows: Rows, features: FeatureEncoder, barred: Collection[int], in_logs: bool
    ) -> "Covariates":
        """A monotone column is none, since its coefficient might have the wrong sign."""
        found: list[tuple[float, ...]] = []
        means, deviations = features.scaler.moments.T[:2]
        for slot, (j, count) in enumerate(zip(features.sources.levels, features.level_counts, strict=True)):
            if j not in barred and count <= COVARIATE_LEVELS:
                found += [(j, slot, code, 0, 1) for code in range(1 + (count == 2), count + 1)]
        for slot, j in enumerate(features.sources.numbers):
            column, shift = features.columns[j], means[slot] / deviations[slot]
            if isinstance(column, Quantity) and not (j in barred or column.is_date or column.direction):
                least = np.nanmin(rows.numbers[:, slot, 0].numpy()) + shift
                is_logged = in_logs and 1e-5 * shift < least and shift < 100
                shift, floor = (shift, least / 4) if is_logged else (0, 1)
                found.append((j, len(features.level_counts) + slot, 0, shift, floor))
        table = torch.tensor(found, dtype=torch.float64).view(-1, 5).T
        positions, limits = tuple(table[0].long().tolist()), torch.tensor([[-torch.inf, torch.inf]])
        shifts, floors = table[3:].float()
        return cls(positions, table[1].long(), table[2].float(), shifts, floors, limits.repeat(len(found), 1))

    def _limited(self, rows: Rows) -> "Covariates":
        """One wild number would decide a coefficient. A number that seldom changes gets no limits."""
        if not len(self):
            return self
        low, high = self.of(rows).nanquantile(torch.tensor([0.02, 0.98]), 0)
        reach = (WILD_REACH * (high - low)).where((high > low) & (self.codes == 0), torch.inf)
        return replace(self, limits=torch.stack([low.nan_to_num() - reach, high.nan_to_num() + reach], 1))


@saved
@dataclass(frozen=True, eq=False)
class LinearModel:
    """A ridge regression of the labels on the columns, in which each series counts as one observation."""

    weights: Tensor  # (inputs, tracks)
    firsts: Tensor  # (categorical columns,): where each one's levels begin among the inputs.
    deviations: Tensor  # (tracks,): those of its errors on series that it was not fitted to.

    def of(self, rows: Rows) -> Tensor:
        """Its answers, (rows, tracks)."""
        dense = _dense_inputs(rows).double()
        answers = dense @ self.weights[: dense.shape[1]]
        return answers + self.weights[rows.levels + self.firsts].sum(1) if len(self.firsts) else answers

    @classmethod
    def cross_fit(
        cls, rows: Rows, features: FeatureEncoder, values: np.ndarray, series: np.ndarray, visible: np.ndarray
    ) -> tuple["LinearModel", Tensor]:
        """The model, and its answers for these rows, each from the other series."""
        from sklearn.linear_model import Ridge

        index = np.flatnonzero(visible)
        index = index[:: len(index) // FITTED_ROWS + 1]
        codes = np.unique(series, return_inverse=True)[1]
        dense = _dense_inputs(rows[index]).double().numpy()
        dense[:, [1 + i + k * features.n_numbers for i, _ in features.constraints for k in (0, 1)]] = 0
        design = sparse.hstack([dense, indicators(rows.levels[index].numpy(), features.level_counts)], "csr")
        firsts = dense.shape[1] + torch.tensor([0, *features.level_counts]).add(1).cumsum(0)[:-1] - 1
        folds = codes % SERIES_FOLDS

        def fitted(some: np.ndarray) -> LinearModel:
            penalty = 0.3 * some.sum() / len(np.unique(codes[index[some]]))
            ridge = Ridge(penalty, solver="lsqr").fit(design[some], values[index[some]])
            weights = ridge.coef_.reshape(values.shape[1], -1).T.copy()
            weights[0] = weights[0] + ridge.intercept_
            return cls(torch.from_numpy(weights), firsts, torch.ones(values.shape[1]))

        model = fitted(np.ones(len(index), dtype=bool))
        answers = model.of(rows)
        for fold in np.unique(folds[index]) if len(np.unique(folds[index])) > 1 else ():
            answers[folds == fold] = fitted(folds[index] != fold).of(rows[folds == fold])
        errors = np.sqrt(np.mean((answers.numpy() - values)[index] ** 2, 0)) + 1e-12
        return cls(model.weights, firsts, torch.from_numpy(errors)), answers


def _dense_inputs(rows: Rows) -> Tensor:
    """A constant, and each number's robust value and rank."""
    numbers = rows.numbers.nan_to_num()
    return F.pad(torch.cat([numbers[..., 1], 3.4 * numbers[..., 2]], 1), (1, 0), value=1.0)


def indicators(codes: np.ndarray, counts: Collection[int]) -> sparse.csr_matrix:
    """A column for each code of each column of `codes`, from 0 to its count."""
    ends = np.cumsum([0, *(count + 1 for count in counts)])
    starts = np.arange(len(codes) + 1) * codes.shape[1]
    places = (codes + ends[:-1]).ravel()
    return sparse.csr_matrix((np.ones(codes.size), places, starts), (len(codes), ends[-1]))
