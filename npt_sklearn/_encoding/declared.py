"""What the user's parameters say of the columns, by position."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .columns.quantity import Quantity
from .columns.text import Text
from .columns.vocabulary import Vocabulary
from .values import listing


class Declared(NamedTuple):
    tags: dict[int, str]  # of the columns' kinds. A categorical dtype counts as a declaration
    directions: dict[int, int]  # of the monotone columns
    time: int | None
    names_time: bool = False  # whether the user has named that column, which may otherwise have been found
    known_ahead: tuple[Hashable, ...] = ()

    @classmethod
    def of(
        cls, frame: pd.DataFrame, params: Mapping[str, Any], time: int | None = None, keys: Sequence[int] = ()
    ) -> "Declared":
        names = frame.columns.tolist()
        categorical = selected_positions(params.get("categorical_features"), "categorical_features", names)
        text = selected_positions(params.get("text_features"), "text_features", names)
        if both := sorted(categorical & text):
            raise ValueError(
                f"Both categorical_features and text_features name {listing(names[j] for j in both)}. "
                "Keep it in one: text is also matched by its whole value, as a category is."
            )
        if time in categorical | text:
            raise ValueError(
                f"time_feature names {names[time]!r}, and so does categorical_features or "
                "text_features. Remove it there: the time is read as dates or numbers."
            )
        directions = directions_of(params.get("monotonic_cst"), names)
        typed = {j for j, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.CategoricalDtype)}
        tags = dict.fromkeys(directions, Quantity.tag)
        tags |= dict.fromkeys(categorical | typed | set(keys), Vocabulary.tag)
        if (offset := offset_position(params, frame)) is not None and directions.get(offset) == -1:
            raise ValueError(
                f"monotonic_cst says that the answer falls with {names[offset]!r}, but as the offset_feature "
                "it is added to the answer. Give it a 0, or negate the column."
            )
        tags |= dict.fromkeys(text, Text.tag) | {j: Quantity.tag for j in (time, offset) if j is not None}
        names_time, known_ahead = params.get("time_feature") not in (None, "auto"), params.get("known_ahead")
        return cls(tags, directions, time, names_time, () if known_ahead is None else tuple(known_ahead))


def offset_position(params: Mapping[str, Any], frame: pd.DataFrame) -> int | None:
    if (feature := params.get("offset_feature")) is None:
        return None
    return column_position(feature, {name: j for j, name in enumerate(frame.columns)}, "offset_feature")


def directions_of(monotonic_cst: Any, names: list[Hashable]) -> dict[int, int]:
    """1 or -1, by the position of each constrained column."""
    if monotonic_cst is None:
        return {}
    if isinstance(monotonic_cst, Mapping):
        positions = {name: j for j, name in enumerate(names)}
        pairs = [(column_position(name, positions, "monotonic_cst"), d) for name, d in monotonic_cst.items()]
    elif len(pairs := list(enumerate(monotonic_cst))) != len(names):
        raise ValueError(
            f"monotonic_cst has {len(pairs)} entries, and X has {len(names)} columns. "
            "Give 1, -1 or 0 for each column, or a dict by name."
        )
    return {j: int(direction) for j, direction in pairs if direction}


def selected_positions(features: Any, parameter: str, names: list[Hashable]) -> set[int]:
    """`features` has names, positions or a mask. None and "auto" select no column."""
    if features is None or (isinstance(features, str) and features == "auto"):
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
