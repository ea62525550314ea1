"""Resolves the parameters `categorical_features` and `text_features`."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from pandas.api.types import infer_dtype

from .values import listing


def selected_positions(features: Any, names: list[Hashable], parameter: str) -> set[int]:
    """The positions that `features`, the value of this `parameter`, selects."""
    if isinstance(features, str) and features == "auto":
        return set()
    features = list(features)
    if not any(isinstance(feature, bool | np.bool_) for feature in features):
        positions = {name: j for j, name in enumerate(names)}
        return {_position(feature, positions, parameter) for feature in features}
    if len(features) != len(names) or infer_dtype(features, skipna=False) != "boolean":
        raise ValueError(
            f"As a mask, {parameter} needs one boolean for each of the {len(names)} columns; "
            f"got {len(features)} entries: {listing(features)}."
        )
    return set(np.flatnonzero(features).tolist())


def _position(feature: Any, positions: dict[Hashable, int], parameter: str) -> int:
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
