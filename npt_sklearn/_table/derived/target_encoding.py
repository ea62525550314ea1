"""Target encoding of IDs and text: attention between datapoints by exact match.

A *key* is an ID column, or its pair with another ID or category. For each key, a row gets the weight and the
shrunk mean label of the context rows that share its value. Related keys repeat each other's information, so
it also gets the prediction of a ridge model with an effect for each value, level, number and term.

`TargetEncoder` holds what `fit` decides, `TargetStatistics` what is counted in one context, and `CrossFit`
encodes the training rows from other folds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._encoding.evidence import (
    EVIDENCE_ROWS,
    MAX_LABEL_WIDTH,
    MAX_PREDICTORS,
    Residuals,
    evened,
    label_projection,
)
from ..._encoding.features import FeatureEncoder
from ..._frozen import HASH_MIXER
from ..._networks.rows import Rows, Schema
from ..._progress import progress
from ..._saved import saved
from ..split import Folds
from . import Batch, Derived, Draft
from .target_statistics import TargetStatistics

MAX_PAIRS, MAX_MATCHED_CELLS = 24, 10_000_000
KEY_Z = 2.5  # standard errors, by which an ID's effect must be above 0, and a pair's above its two columns'
VARIANCES = (0.001, 2.0)
ID_RIDGES = (0.1, 0.3, 1.0, 3.0, 10.0)
TEXT_SCALES = {"n_gram_scale": (1.0, 0.2), "number_scale": (1.0, 0.25)}
HIDDEN_IDS = 0.03  # the share that training treats as new, so that the network learns what to do with new IDs


@saved
@dataclass(frozen=True, eq=False)
class TargetEncoder(Derived):
    """What `fit` decides about target encoding. A later context does not change it."""

    keys: Tensor  # (keys, 2): positions among the IDs and then the levels. A lone ID has its own twice
    variances: Tensor  # (keys,): the variance of a value's effect, over that of the noise
    ridge: float
    projection: Tensor  # (outputs, width): from a label to the numbers that are averaged
    level_counts: tuple[int, ...]
    link: str  # "identity", "log" or "logit". In format 2, "log of means" leaves the ridge's answers linear
    text_weights: Tensor  # (terms of all texts, width)
    moments: Tensor  # (2, encodings): their mean, and the inverse of their deviation, or 0 for a constant
    limit: float = 8.0  # encodings are clipped to this many standard deviations
    max_label: float | None = None  # with a log link, a later label counts as at most the greatest in `fit`
    monotone_slopes: Tensor | None = None  # (numbers, width): on the ranks, and 0 for an unconstrained number
    # The prior deviations of the ridge's coefficients are multiplied by these.
    number_scale: float = 1.0
    n_gram_scale: float = 1.0

    @classmethod
    def fit(cls, draft: Draft) -> tuple["TargetEncoder | None", Draft]:
        """The IDs that name a series are no reason for one: its history tells more."""
        has_use = draft.features.n_ids > len(draft.timeline.keys or ()) or draft.cells.terms
        encoder = CrossFit.of(draft).choose_encoder() if has_use else None
        return encoder.refit(draft) if encoder else (None, draft)

    def refit(self, draft: Draft) -> tuple["TargetEncoder", Draft]:
        encoder, rows = CrossFit.of(draft).run(self, draft.plan.seed)
        return encoder, replace(draft, rows=rows)

    def apply(self, rows: Rows, batch: Batch) -> Rows:
        """Only the texts are scored here. The rest depends on the context: see `TargetStatistics.encode`."""
        return replace(rows, text_scores=self.text_scores(batch.cells.terms, len(rows)))

    @property
    def lone_ids(self) -> list[tuple[int, int]]:
        """For each key that is one ID alone, its position among the keys, and among the IDs."""
        return [(key, first) for key, (first, second) in enumerate(self.keys.tolist()) if first == second]

    def values_of(self, rows: Rows) -> Tensor:
        """(rows, keys): a hash of each key's value, which no other key's values share."""
        assert rows.ids is not None
        first, second = torch.cat([rows.ids, rows.levels], 1)[:, self.keys].unbind(2)
        pairs = (first ^ first >> 29) * HASH_MIXER + second
        return pairs * HASH_MIXER + torch.arange(len(self.keys)).to(first)

    def slots_of(self, rows: Rows) -> Tensor:
        """(rows, categorical columns): codes that no other column shares."""
        sizes = rows.levels.new_tensor(self.level_counts) + 1
        return rows.levels + sizes.cumsum(0) - sizes

    def labels_of(self, rows: Rows, schema: Schema) -> Tensor:
        """(rows, width): the numbers that are averaged."""
        labels = schema.values(rows)
        labels = labels if self.max_label is None else labels.clamp(max=self.max_label)
        return self.less_monotone_effects(labels @ self.projection, rows)

    def less_monotone_effects(self, labels: Tensor, rows: Rows) -> Tensor:
        """An encoding must not read those columns, so their effect would be noise in each ID's mean."""
        if self.monotone_slopes is None:
            return labels
        return labels - rows.numbers[..., 2].nan_to_num() @ self.monotone_slopes

    def n_covariates(self, n_numbers: int) -> int:
        return 1 + n_numbers + sum(self.level_counts) + len(self.level_counts)

    def text_scores(self, terms: Sequence[sparse.csr_matrix], n_rows: int) -> Tensor:
        """(rows, texts, width)."""
        scores = torch.empty(n_rows, len(terms), self.projection.shape[1], dtype=torch.float32)
        by_text = self.text_weights.split([part.shape[1] for part in terms]) if terms else []
        for text, weights in enumerate(by_text):
            scores[:, text] = torch.from_numpy(terms[text] @ weights.numpy())
        return scores

    def standardise(self, encodings: Tensor) -> Tensor:
        return ((encodings - self.moments[0]) * self.moments[1]).clamp(-self.limit, self.limit)


@dataclass(frozen=True)
class CrossFit:
    rows: Rows
    terms: Sequence[sparse.csr_matrix]
    weights: Tensor
    features: FeatureEncoder
    schema: Schema
    folds: Folds

    @classmethod
    def of(cls, draft: Draft) -> "CrossFit":
        folds = draft.split.folds(draft.visible)
        weights = draft.schema.weights(draft.rows, draft.weights)
        return cls(draft.rows, draft.cells.terms, weights, draft.features, draft.schema, folds)

    def choose_encoder(self) -> TargetEncoder | None:
        """Choose the keys and the ridge, if there is anything to read. `run` adds the rest."""
        projection = _projection(self.schema)
        keys, variances = self._choose_keys(projection)
        if not len(keys) and not self.terms:
            return None
        n_terms = sum(part.shape[1] for part in self.terms)
        encoder = TargetEncoder(
            keys,
            variances,
            ridge=1.0,
            projection=projection,
            level_counts=self.schema.level_counts,
            link=self.schema.target.link if self.schema.n_outputs <= MAX_LABEL_WIDTH else "identity",
            text_weights=torch.zeros(n_terms, projection.shape[1]),
            moments=torch.empty(2, 0),
        )
        if self.schema.constraints:
            encoder = replace(encoder, monotone_slopes=self._monotone_slopes(encoder))
        return self._with_penalties(encoder)

    def run(self, encoder: TargetEncoder, seed: int) -> tuple[TargetEncoder, Rows]:
        """The finished encoder, and the rows with their encodings. A warm start keeps the moments."""
        assert self.rows.ids is not None
        draws = torch.rand(self.rows.ids.shape, generator=torch.Generator().manual_seed(seed))
        hidden = (draws < HIDDEN_IDS) & torch.from_numpy(self.folds.visible)[:, None]
        encodings = None
        for own, others in progress(self.folds, "Matching rows", len(np.unique(self.folds.numbers))):
            rows = replace(self.rows[own], ids=self.rows.ids[own] + hidden[own])  # no value has such a hash
            part = self._read(self._statistics(encoder, others), rows, own)
            encodings = torch.empty(len(self.rows), part.shape[1]) if encodings is None else encodings
            encodings[own] = part
        assert encodings is not None
        if encoder.link == "log":
            encoder = replace(encoder, max_label=self.schema.values(self.rows).nan_to_num().max().item())
        if not encoder.moments.numel():
            deviation, mean = torch.std_mean(encodings[self.folds.visible], 0, correction=0)
            factors = (1 / deviation).where(deviation > 1e-6, 0)
            encoder = replace(encoder, moments=torch.stack([mean, factors]))
        if self.terms:
            encoder = self._statistics(encoder, np.flatnonzero(self.rows.labelled.numpy())).encoder
        scores, encodings = encoder.text_scores(self.terms, len(self.rows)), encoder.standardise(encodings)
        return encoder, replace(self.rows, text_scores=scores).working(target_encodings=encodings)

    def _labels(self, projection: Tensor, index: np.ndarray) -> Tensor:
        return self.schema.values(self.rows[index]) @ projection

    def _statistics(self, encoder: TargetEncoder, index: np.ndarray) -> TargetStatistics:
        rows = self.schema.blank_constrained(self.rows[index])  # so the ridge has no coefficient for those
        return self._solved(encoder, rows, index)

    def _solved(self, encoder: TargetEncoder, rows: Rows, index: np.ndarray) -> TargetStatistics:
        labels = encoder.less_monotone_effects(self._labels(encoder.projection, index), self.rows[index])
        context = rows, labels, self.weights[index]
        encoder = replace(encoder, text_weights=torch.zeros_like(encoder.text_weights))
        texts = (self.features.columns[j] for j in self.features.sources.terms)
        scales = [np.where(text.is_n_gram, encoder.n_gram_scale, 1) for text in texts]
        terms = [part[index] for part in self.terms]
        return TargetStatistics.count(encoder, *context).solve(*context, terms, scales)

    def _monotone_slopes(self, encoder: TargetEncoder) -> Tensor:
        """From a ridge that does see the monotone columns, and so tells their effects from those of IDs."""
        index = np.flatnonzero(self.folds.visible)
        coefficients = self._solved(encoder, self.rows[index], index).coefficients
        slopes = torch.zeros(self.schema.n_numbers, coefficients.shape[1])
        for position, _ in self.schema.constraints:
            slopes[position] = 2 * coefficients[1 + position]  # see `TargetStatistics._entries`
        return slopes

    def _read(self, statistics: TargetStatistics, rows: Rows, index: np.ndarray) -> Tensor:
        scores = statistics.encoder.text_scores([part[index] for part in self.terms], len(index))
        return statistics.read(replace(rows, text_scores=scores))

    def _choose_keys(self, projection: Tensor) -> tuple[Tensor, Tensor]:
        """The IDs that have an effect, and the pairs whose effects most clearly exceed their columns'."""
        assert self.rows.ids is not None
        visible, n_ids = np.flatnonzero(self.folds.visible), self.rows.ids.shape[1]
        sources = self.features.sources
        # An ID that also has levels counts once, since those levels would explain its effect away.
        others = [*range(n_ids), *(n_ids + np.flatnonzero(~np.isin(sources.levels, sources.ids))).tolist()]
        pairs = [(a, b) for b in others for a in range(min(b, n_ids))]
        # Every pair is tried, so that the order of the columns does not count. Many get a smaller sample.
        n_sampled = min(EVIDENCE_ROWS, 2 * MAX_MATCHED_CELLS // max(len(pairs), 1))
        index = np.random.default_rng(0).permutation(visible)[:n_sampled]
        rows, labels = self.rows[index], self._labels(projection, index)
        codes = torch.cat([self.rows.ids[index], rows.levels], 1).numpy()
        levels, weights = codes[:, others[n_ids:]], self.weights[index].numpy()
        residuals = Residuals.after(rows.numbers.numpy(), levels, labels.numpy(), evened(weights))
        effects = {(a, a): residuals.effect_of(codes[:, a]) for a in range(n_ids)}
        variances, gains = {key: effect.variance for key, effect in effects.items()}, {}
        for a, b in pairs:
            effect = residuals.effect_of(codes[:, a] * 1_000_003 + codes[:, b])
            variances[a, b] = effect.variance - max(variances[a, a], variances.get((b, b), 0), 0)
            gains[a, b] = variances[a, b] - KEY_Z * effect.standard_error
        max_keys = min(MAX_PREDICTORS // labels.shape[1], MAX_MATCHED_CELLS // len(visible))
        room = min(MAX_PAIRS, max_keys - n_ids)
        # Equivalent columns, such as a code and its name, give pairs with equal gains. One of them is enough.
        distinct = {round(gain, 9): pair for pair, gain in gains.items()}
        best = [distinct[gain] for gain in sorted(distinct, reverse=True)[: max(room, 0)]]
        with_effect = [
            (a, a) for a in range(n_ids) if effects[a, a].z > KEY_Z or residuals.follow_counts(codes[:, a])
        ]
        keys = [*with_effect, *(pair for pair in best if gains[pair] > 0)]
        shares = np.array([variances[key] for key in keys]).clip(0, 0.99)
        ratios = torch.from_numpy((shares / (1 - shares)).clip(*VARIANCES)).float()
        return torch.tensor(keys, dtype=torch.long).view(-1, 2), ratios

    def _with_penalties(self, encoder: TargetEncoder) -> TargetEncoder:
        """Each penalty in turn gets the value with the least error on the last fold of training rows.

        Character n-grams help with short and misspelt text, and only blur long text. Hundreds of numbers, as
        in an embedding, would drown the words.
        """
        own, others = [fold for fold in self.folds if self.folds.visible[fold[0][0]]][-1]
        labels = encoder.less_monotone_effects(self._labels(encoder.projection, own), self.rows[own])

        @cache
        def error(encoder: TargetEncoder) -> float:
            statistics = self._statistics(encoder, others)
            answers = statistics.mean + self._read(statistics, self.rows[own], own)[:, : labels.shape[1]]
            return float(self.weights[own] @ (answers - labels).square().sum(1))

        for name, values in ((TEXT_SCALES if self.terms else {}) | {"ridge": ID_RIDGES}).items():
            changes: list[Any] = [{name: value} for value in values if value != getattr(encoder, name)]
            encoder = min(encoder, *(replace(encoder, **change) for change in changes), key=error)
        return encoder


def _projection(schema: Schema) -> Tensor:
    """With two classes, the second one's mean is enough."""
    projection = torch.from_numpy(label_projection(schema.n_outputs))
    return projection[:, -1:].contiguous() if schema.target.n_free == 1 else projection
