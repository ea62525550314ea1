"""What each training row reads by its IDs and words, never from its own group or the held-out rows."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._encoding.evidence import MAX_WIDTH, Residuals, label_projection
from .._networks.rows import Rows, Schema
from .._prediction.matching import Matches, MatchPlan
from .._progress import progress

N_FOLDS = 5  # leaving out only the row itself would give its label away, as what the others' mean lacks
N_PERIODS = 8  # of a table in time order
HELD_OUT_FOLD = N_FOLDS * N_PERIODS  # after all others
MAX_PAIRS, MAX_CANDIDATES, MAX_MEANS, MAX_MATCHED_CELLS = 24, 200, 256, 10_000_000
ID_Z = 2.5  # standard errors, by which an ID's effect must be above 0, and a pair's above its two columns'
EVIDENCE_ROWS = 100_000
VARIANCES = (0.001, 2.0)
RIDGES = (0.1, 0.3, 1.0, 3.0, 10.0)
HIDDEN_IDS = 0.03  # the share that is read as new, so that the network meets new values in any table


@dataclass(frozen=True)
class Folds:
    """A row reads the other folds or, in time order, the earlier ones. Held-out rows read all folds."""

    numbers: np.ndarray  # (rows,)
    groups: np.ndarray
    readable: np.ndarray
    periods: np.ndarray | None  # (rows,), in time order

    @classmethod
    def draw(cls, groups: np.ndarray, readable: np.ndarray, in_time_order: bool, seed: int) -> "Folds":
        _, first_rows, units = np.unique(groups, return_index=True, return_inverse=True)
        numbers, periods = np.random.default_rng(seed).permutation(len(first_rows))[units] % N_FOLDS, None
        if in_time_order:
            periods = np.where(readable, (readable.cumsum() - 1) * N_PERIODS // readable.sum(), N_PERIODS)
            # Where groups last, a whole period would bar them all, so each is cut into folds as well.
            groups_last = (periods[first_rows[units]] < periods).mean() > 0.1
            numbers = N_FOLDS * periods + (numbers if groups_last else 0)
        return cls(np.where(readable, numbers, HELD_OUT_FOLD), groups, readable, periods)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows of each fold, and the rows that they read."""
        for number in np.unique(self.numbers):
            own = self.numbers == number
            others = ~own if self.periods is None else self.periods < self.periods[own].min()
            strangers = ~np.isin(self.groups, self.groups[own])
            yield np.flatnonzero(own), np.flatnonzero(others & strangers & self.readable)


@dataclass(frozen=True)
class CrossFit:
    rows: Rows
    terms: Sequence[sparse.csr_matrix]
    weights: Tensor
    schema: Schema
    folds: Folds
    repeated: Collection[int]  # among the IDs and then the levels, the levels of a column that is an ID too

    def plan(self) -> MatchPlan | None:
        """Choose the keys and the ridge, if there is anything to read. `run` adds the rest."""
        projection = _projection(self.schema)
        keys, variances = self._choose_keys(projection)
        if not len(keys) and not self.terms:
            return None
        n_terms = sum(part.shape[1] for part in self.terms)
        plan = MatchPlan(
            keys,
            variances,
            ridge=1.0,
            projection=projection,
            level_counts=self.schema.level_counts,
            link=_link(self.schema),
            text_weights=torch.zeros(n_terms, projection.shape[1]),
            moments=torch.empty(2, 0),
        )
        return replace(plan, ridge=self._choose_ridge(plan))

    def run(self, plan: MatchPlan, seed: int) -> tuple[MatchPlan, Tensor]:
        """The finished plan, and each row's readings. A warm start's plan keeps its moments."""
        assert self.rows.ids is not None
        draws = torch.rand(self.rows.ids.shape, generator=torch.Generator().manual_seed(seed))
        hidden = (draws < HIDDEN_IDS) & torch.from_numpy(self.folds.readable)[:, None]
        readings = None
        for own, others in progress(self.folds, "Matching rows", len(np.unique(self.folds.numbers))):
            rows = replace(self.rows[own], ids=self.rows.ids[own] + hidden[own])  # no value has such a hash
            part = self._read(self._matches(plan, others), rows, own)
            readings = torch.empty(len(self.rows), part.shape[1]) if readings is None else readings
            readings[own] = part
        assert readings is not None
        if not plan.moments.numel():
            deviation, mean = torch.std_mean(readings[self.folds.readable], 0, correction=0)
            plan = replace(plan, moments=torch.stack([mean, (1 / deviation).where(deviation > 1e-6, 0)]))
        if self.terms:
            plan = self._matches(plan, np.flatnonzero(self.rows.labelled.numpy())).plan
        return plan, plan.standardise(readings)

    def _labels(self, projection: Tensor, index: np.ndarray) -> Tensor:
        return self.schema.loss.clip_outliers(self.rows.labels[index]) @ projection

    def _matches(self, plan: MatchPlan, index: np.ndarray) -> Matches:
        context = self.rows[index], self._labels(plan.projection, index), self.weights[index]
        plan = replace(plan, text_weights=torch.zeros_like(plan.text_weights))
        return Matches.count(plan, *context).solve(*context, [part[index] for part in self.terms])

    def _read(self, matches: Matches, rows: Rows, index: np.ndarray) -> Tensor:
        scores = matches.plan.text_scores([part[index] for part in self.terms], len(index))
        return matches.read(replace(rows, text_scores=scores))

    def _choose_keys(self, projection: Tensor) -> tuple[Tensor, Tensor]:
        """The IDs that tell something, and the pairs whose effects most clearly exceed their columns'."""
        assert self.rows.ids is not None
        readable = np.flatnonzero(self.folds.readable)
        index = np.random.default_rng(0).permutation(readable)[:EVIDENCE_ROWS]
        rows, labels = self.rows[index], self._labels(projection, index)
        codes, n_ids = torch.cat([self.rows.ids[index], rows.levels], 1).numpy(), self.rows.ids.shape[1]
        others = [b for b in range(codes.shape[1]) if b not in self.repeated]
        levels = codes[:, others[n_ids:]]  # an ID's own levels would explain its effect away
        residuals = Residuals.after(rows.numbers.numpy(), levels, labels.numpy(), self.weights[index].numpy())
        effects = {(a, a): residuals.effect_of(codes[:, a]) for a in range(n_ids)}
        variances, gains = {key: effect.variance for key, effect in effects.items()}, {}
        pairs = ((a, b) for b in others for a in range(min(b, n_ids)))
        for a, b in itertools.islice(pairs, MAX_CANDIDATES):
            effect = residuals.effect_of(codes[:, a] * 1_000_003 + codes[:, b])
            variances[a, b] = effect.variance - max(variances[a, a], variances.get((b, b), 0), 0)
            gains[a, b] = variances[a, b] - ID_Z * effect.standard_error
        room = min(
            MAX_PAIRS, MAX_MEANS // labels.shape[1] - n_ids, MAX_MATCHED_CELLS // len(readable) - n_ids
        )
        # Columns that say the same, such as a code and its name, give pairs that do.
        distinct = {round(gain, 9): pair for pair, gain in gains.items()}
        best = [distinct[gain] for gain in sorted(distinct, reverse=True)[: max(room, 0)]]
        telling = [
            key
            for key, effect in effects.items()
            if effect.z > ID_Z or residuals.follow_counts(codes[:, key[0]])
        ]
        keys = [*telling, *(pair for pair in best if gains[pair] > 0)]
        shares = np.array([variances[key] for key in keys]).clip(0, 0.99)
        ratios = torch.from_numpy((shares / (1 - shares)).clip(*VARIANCES)).float()
        return torch.tensor(keys, dtype=torch.long).view(-1, 2), ratios

    def _choose_ridge(self, plan: MatchPlan) -> float:
        """By its error on the last fold of training rows."""
        own, others = [fold for fold in self.folds if self.folds.readable[fold[0][0]]][-1]
        labels = self._labels(plan.projection, own)

        def error(ridge: float) -> float:
            matches = self._matches(replace(plan, ridge=ridge), others)
            answers = matches.mean + self._read(matches, self.rows[own], own)[:, : labels.shape[1]]
            return float(self.weights[own] @ (answers - labels).square().sum(1))

        return min(RIDGES, key=error)


def _link(schema: Schema) -> str:
    if schema.n_outputs > MAX_WIDTH:
        return "identity"
    return "logit" if schema.classify else "log" if schema.loss.has_log_link else "identity"


def _projection(schema: Schema) -> Tensor:
    """Of two classes, one says it all."""
    projection = torch.from_numpy(label_projection(schema.n_outputs))
    return projection[:, 1:].contiguous() if schema.classify and schema.n_outputs == 2 else projection
