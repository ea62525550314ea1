"""Decides the kind of each column, from its values and from what the user has declared."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .._progress import progress
from .._warnings import warn_of_each
from .advice import lost_digits
from .columns import Column, RawColumn
from .columns.quantity import Quantity
from .columns.text import Text
from .columns.vector import Vector
from .columns.vocabulary import Vocabulary
from .values import listing

#: They are tried in this order, and the first that detects a column reads it.
KINDS: tuple[type[Column], ...] = (Vector, Quantity, Text, Vocabulary)


def detect_columns(
    frame: pd.DataFrame,
    categorical_features: Any,
    text_features: Any,
    has_labels: bool,
    time_position: int | None = None,
) -> tuple[list[RawColumn], list[Column]]:
    """Each column, and how to read it. What no kind detects is read as categories."""
    declared = declared_kinds(frame, categorical_features, text_features, time_position)
    raws, columns = [], {}
    for j, (name, cells) in enumerate(progress(frame.items(), "Reading columns", frame.shape[1])):
        raws.append(raw := RawColumn(name, cells, declared.get(j), has_labels, frame.shape[1] == 1))
        detected = (kind.detect(raw) for kind in KINDS if raw.declared in (None, kind.tag))
        if column := Quantity.of_time(raw) if j == time_position else next(filter(None, detected), None):
            columns[j] = column
    rest = [j for j in range(len(raws)) if j not in columns]
    columns.update(zip(rest, Vocabulary.fit_together([raws[j].distinct for j in rest]), strict=True))
    return raws, [columns[j] for j in range(len(raws))]


def warn_of_doubts(raws: list[RawColumn], columns: list[Column]) -> None:
    """Doubtful columns get one warning between them."""
    findings = []
    for raw, column in zip(raws, columns, strict=True):
        doubt = lost_digits(raw.cells) if column.identifier or column.kind == "categorical" else None
        if not doubt and raw.declared in (None, Quantity.tag):
            doubt = column.doubt(raw)
        if doubt:
            findings.append(f"{raw.name!r} {doubt}")
    heading = "Some columns are ambiguous. If one does hold categories, name it in categorical_features."
    warn_of_each(heading, findings)


def declared_kinds(
    frame: pd.DataFrame, categorical_features: Any, text_features: Any, time_position: int | None = None
) -> dict[int, str]:
    """A column's position -> the tag of its kind. A categorical dtype counts as a declaration."""
    names = frame.columns.tolist()
    categorical = _selected_positions(categorical_features, names, "categorical_features")
    text = _selected_positions(text_features, names, "text_features")
    if both := sorted(categorical & text):
        raise ValueError(
            f"Both categorical_features and text_features name {listing(names[j] for j in both)}. "
            "Keep it in one: text is also matched by its whole value, as a category is."
        )
    if time_position in categorical | text:
        raise ValueError(
            f"time_feature names {names[time_position]!r}, and so does categorical_features or "
            "text_features. Remove it there: the time is read as dates or numbers."
        )
    typed = {j for j, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.CategoricalDtype)}
    declared = dict.fromkeys(categorical | typed, Vocabulary.tag) | dict.fromkeys(text, Text.tag)
    return declared if time_position is None else declared | {time_position: Quantity.tag}


def _selected_positions(features: Any, names: list[Hashable], parameter: str) -> set[int]:
    """The positions that `features`, the value of this `parameter`, selects."""
    if isinstance(features, str) and features == "auto":
        return set()
    features = list(features)
    if not any(isinstance(feature, bool | np.bool_) for feature in features):
        positions = {name: j for j, name in enumerate(names)}
        return {column_position(feature, positions, parameter) for feature in features}
    if len(features) != len(names) or infer_dtype(features, skipna=False) != "boolean":
        raise ValueError(
            f"As a mask, {parameter} needs one boolean for each of the {len(names)} columns; "
            f"got {len(features)} entries: {listing(features)}."
        )
    return set(np.flatnonzero(features).tolist())


def column_position(feature: Any, positions: dict[Hashable, int], parameter: str) -> int:
    if isinstance(feature, int | np.integer) and 0 <= feature < len(positions):
        if positions.get(feature, feature) != feature:
            raise ValueError(
                f"{parameter} has {feature}, which is the position of one column and the name of "
                "another. Pass a boolean mask instead."
            )
        return int(feature)
    if isinstance(feature, Hashable) and feature in positions:
        return positions[feature]
    raise ValueError(
        f"{parameter} has {feature!r}, which is neither a position from 0 to {len(positions) - 1} "
        f"nor one of the columns: {listing(positions)}."
    )
