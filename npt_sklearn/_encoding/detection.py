"""Decides the kind of each column, from its values and from what the user has declared."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .._progress import progress
from .._warnings import warn_of_each
from .columns import Column, RawColumn
from .columns.quantity import Quantity
from .columns.text import Text
from .columns.vector import Vector
from .columns.vocabulary import Vocabulary
from .values import listing

#: They are tried in this order, and the first that detects a column reads it.
KINDS: tuple[type[Column], ...] = (Vector, Quantity, Text, Vocabulary)


def detect_columns(
    frame: pd.DataFrame, categorical_features: Any, text_features: Any, has_labels: bool
) -> list[Column]:
    """What no kind detects is read as categories. Doubtful columns get one warning between them."""
    declared = declared_kinds(frame, categorical_features, text_features)
    columns: dict[int, Column] = {}
    categorical: dict[int, RawColumn] = {}
    doubts: dict[int, str | None] = {}
    for j, (name, cells) in enumerate(progress(frame.items(), "Reading columns", frame.shape[1])):
        raw = RawColumn(name, cells, declared.get(j), has_labels, frame.shape[1] == 1)
        detected = (kind.detect(raw) for kind in KINDS if raw.declared in (None, kind.tag))
        if column := next(filter(None, detected), None):
            columns[j], doubts[j] = column, None if raw.declared else column.doubt(raw)
        else:
            categorical[j] = raw
    vocabularies = Vocabulary.fit_together([raw.distinct for raw in categorical.values()])
    for (j, raw), column in zip(categorical.items(), vocabularies, strict=True):
        columns[j], doubts[j] = column, None if raw.declared else column.doubt(raw)
    warn_of_each(
        "Some columns are ambiguous. If one does hold categories, name it in categorical_features.",
        [f"{name!r} {doubts[j]}" for j, name in enumerate(frame) if doubts[j]],
    )
    return [columns[j] for j in range(frame.shape[1])]


def declared_kinds(frame: pd.DataFrame, categorical_features: Any, text_features: Any) -> dict[int, str]:
    """A column's position -> the tag of its kind. A categorical dtype counts as a declaration."""
    names = frame.columns.tolist()
    categorical = _selected_positions(categorical_features, names, "categorical_features")
    text = _selected_positions(text_features, names, "text_features")
    if both := sorted(categorical & text):
        raise ValueError(
            f"Both categorical_features and text_features name {listing(names[j] for j in both)}. "
            "Keep it in one: text is also matched by its whole value, as a category is."
        )
    typed = {j for j, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.CategoricalDtype)}
    return dict.fromkeys(categorical | typed, Vocabulary.tag) | dict.fromkeys(text, Text.tag)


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
