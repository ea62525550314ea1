"""Warns of data that would be accepted and give poor answers: in `fit`, and when later rows have drifted."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from .._encoding.columns import RawColumn
from .._encoding.columns.sets import Sets
from .._encoding.drift import (
    CHANCE,
    MARKED_SHARE,
    MIN_VALUES,
    Batch,
    Findings,
    Profile,
    quote,
    sample_of,
    unreadable_text,
    values_at,
)
from .._encoding.values import listing
from .._networks.rows import Rows
from .._warnings import warn, warn_of_each
from .derived.target_statistics import TargetStatistics
from .encoder import RowEncoder
from .inputs import FitInputs


def warn_of_training_table(inputs: FitInputs, encoder: RowEncoder, rows: Rows, in_time_order: bool) -> None:
    kinds, own = encoder.features.kinds, rows[: len(inputs.frame)]
    if not encoder.target.n_outputs:
        return
    if encoder.has_no_features:
        warn(
            f"No column of X can be learnt from ({listing(kinds)}): each is constant, empty, or IDs or text "
            "unrelated to y. Every answer will be the base rate."
        )
    if inputs.X_val is None:
        return
    if not in_time_order and _look_unlike(own, rows[len(own) : len(own) + len(inputs.X_val)]):
        warn(
            "X_val looks unlike X: most of its numbers have another distribution. In a Pipeline, "
            "step__X_val= skips the earlier steps. Run sklearn.set_config(enable_metadata_routing=True), "
            "call set_fit_request(X_val=True, y_val=True) on this estimator, make the Pipeline with "
            "transform_input=['X_val'], and pass X_val= and y_val= to its fit."
        )
    else:
        DriftCheck(encoder, own, "X_val").warn(inputs.X_val, rows=None, statistics=None)


def _look_unlike(own: Rows, other: Rows) -> bool:
    """Whether most numbers differ clearly, by the Kolmogorov-Smirnov test."""
    samples = (rows.numbers[sample_of(len(rows)), :, 0].nan_to_num().numpy() for rows in (own, other))
    test = ks_2samp(*samples, method="asymp")
    return bool(((test.statistic > MARKED_SHARE) & (test.pvalue < CHANCE)).sum() > len(test.pvalue) / 2)


class DriftCheck:
    """Warns of later rows that are unlike the training rows."""

    def __init__(
        self, encoder: RowEncoder, rows: Rows, name: str = "X", entity_keys: Collection[int] = ()
    ) -> None:
        self.encoder, self.features, self.sources = encoder, encoder.features, encoder.features.sources
        self.name, self.entity_keys = name, entity_keys
        mean, deviation = self.features.scaler.moments.T[:2]
        # Adding this to a z-score gives a number that counts from 0.
        self.shift = (mean / deviation).astype(np.float32)
        batch, trend, history = self._batch(rows), encoder.trend, encoder.history
        time, orders = None, []
        if trend:
            time, orders = self.sources.numbers[trend.number], [batch.numbers[:, trend.number].argsort()]
        elif history:  # One period may be asked for at a time, or one series.
            periods = rows.tensors["dates"][:, 0].numpy()
            time, orders = history.time_position, [periods.argsort(), np.lexsort([periods, *batch.ids.T])]
        profile = Profile.of(batch, time)
        pace = np.min([profile.pace, *map(batch.pace, orders)], 0)
        limits = self.features.saturation + self.shift
        self.profile = replace(profile, pace=pace, limits=limits)
        matched = encoder.target_encoder
        self.ids = [self.sources.ids[slot] for _, slot in matched.lone_ids] if matched else []
        self.ids += [*entity_keys, *(history.keys if history else ())]  # New values are no fault in these.

    def warn(
        self,
        frame: pd.DataFrame,
        rows: Rows | None,
        statistics: TargetStatistics | None,
        is_context: bool = False,
    ) -> None:
        """`rows` is the encoded frame, if that is at hand. A column's later finding replaces its earlier."""
        with_gaps = set(self.sources.numbers) if rows is None else self._batch(rows).with_gaps
        unreadable = dict(unreadable_text(frame, self.features.columns, with_gaps))
        if rows is None:
            frame = frame.iloc[sample_of(len(frame))]
            rows = self.encoder.encode(frame)
        findings = self.profile.findings(frame, self._batch(rows), self.ids) | unreadable
        findings |= dict(self._children(frame)) | dict(self._outrun_trend(frame, rows))
        if len(frame) >= MIN_VALUES:
            findings |= dict(self._new_words(frame, rows))
            findings |= {} if is_context else dict(self._new_series(frame, rows))
            findings |= dict(self._new_ids(frame, rows, statistics)) if statistics else {}
        warn_of_each(
            f"Some columns of {self.name} are not as in fit, so the answers may be wrong.",
            [f"{self.features.names[j]!r} {finding}" for j, finding in sorted(findings.items())],
        )

    def _batch(self, rows: Rows) -> Batch:
        numbers, levels = rows.numbers.numpy()[:, : len(self.shift), 0] + self.shift, rows.levels.numpy()
        ids = levels[:, :0] if rows.ids is None else rows.ids.numpy()
        return Batch(self.features.columns, self.sources, numbers, levels, ids)

    def _children(self, frame: pd.DataFrame) -> Findings:
        for j, column in self.features.of_kind(Sets).items():
            if finding := column.drift(RawColumn.at(frame.iloc[sample_of(len(frame))], j)):
                yield j, finding

    def _outrun_trend(self, frame: pd.DataFrame, rows: Rows) -> Findings:
        if (trend := self.encoder.trend) and trend.slopes.any():
            j, (low, high) = self.sources.numbers[trend.number], self.features.saturation[:, trend.number]
            time = rows.numbers.numpy()[:, trend.number, 0]
            if (beyond := (time <= low) | (time >= high)).any():
                problem = f"has outrun the trend of y, which stops short of {quote(frame, j, beyond)}"
                yield j, f"{problem}. Fit again with rows of that time, afresh or with warm_start=True"

    def _new_ids(self, frame: pd.DataFrame, rows: Rows, statistics: TargetStatistics) -> Findings:
        assert rows.ids is not None
        known = statistics.knows(rows).numpy()
        advice = "Write them as in fit or, if they are new, add rows by with_context(..., append=True)"
        for key, slot in statistics.encoder.lone_ids:
            j, filled = self.sources.ids[slot], rows.ids[:, slot].numpy() != 0
            all_new = not known[filled, key].any() and len(rows.ids[filled, slot].unique()) >= MIN_VALUES
            may_be_new = j in (*self.sources.numbers, *self.entity_keys)
            if all_new and not may_be_new and statistics.novelty[key] ** MIN_VALUES < CHANCE:
                yield j, f"has only IDs that the context lacks, such as {quote(frame, j, filled)}. {advice}"

    def _new_series(self, frame: pd.DataFrame, rows: Rows) -> Findings:
        history = self.encoder.history
        if history and history.keys and not history.knows(rows).any():
            j, advice = history.keys[0], "Write them as in fit, unless they are all new"
            if len(values_at(frame, j).values) >= MIN_VALUES:
                yield j, f"names only series that have no past, such as {frame.iloc[0, j]!r:.40}. {advice}"

    def _new_words(self, frame: pd.DataFrame, rows: Rows) -> Findings:
        for j in (j for j in self.sources.terms if self.features.columns[j].kind == "text"):
            unread = rows.numbers[:, np.flatnonzero(self.sources.numbers == j), 0].isnan().any(1).numpy()
            filled = values_at(frame, j).codes >= 0
            if (unread & filled).sum() >= max(filled.sum() / 2, MIN_VALUES):
                example = quote(frame, j, unread & filled)
                yield j, f"mostly has no word that fit met, as in {example}. Check its language and encoding"
