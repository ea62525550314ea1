"""Rows that belong together, such as a patient's visits or near copies, and whether a row's entity is known.

An entity is named by a few columns whose values its rows share. What shows it is that those rows' labels
agree, beyond what a linear model of the other columns explains, and beyond what nearby values share.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._encoding.columns.quantity import Quantity
from .._encoding.evidence import CLEAR_Z, EVIDENCE_ROWS, Residuals, evened, label_projection
from .._encoding.features import FeatureEncoder
from .._frozen import ENTITY_RESOLUTION, HASH_MIXER
from .._networks.rows import Rows
from .._series.detection import combined
from .encoder import RowEncoder
from .split import informative

# Rows form entities if they meet all of these:
MIN_ENTITIES = 20  # There are this many, and on average each has at most four times as many rows as that.
MIN_WITH_SIBLINGS = 0.2  # This share of the rows have another of their entity.
MAX_ENTITY_SHARE = 0.1  # None has more than this share of the rows.
MIN_AGREEMENT = 0.2  # This share of the unexplained variance is the entity's. It costs 4% of coverage.
MAX_SMOOTHNESS = 0.4  # The next values of a number share less of a value's effect than this.

_GAP_Z = 2.0**20  # This z-score stands for a missing number.


def find_entities(
    encoder: RowEncoder, rows: Rows, weights: Tensor, barred: Collection[int | None]
) -> tuple[int, ...]:
    """The positions of the columns that name an entity. There are none if the rows form no entities."""
    useful = informative(rows, weights).nonzero()[:, 0].numpy()
    index = np.random.default_rng(0).permutation(useful)[:EVIDENCE_ROWS]
    rows, features = rows[index], encoder.features
    usable = [j for j in range(len(features.columns)) if j not in barred and _can_name(features, j)]
    values = {j: _values(features, rows, j).numpy() for j in usable}
    codes = {j: pd.factorize(column)[0] for j, column in values.items()}
    names = {j: entity_codes(features, rows, [j]) for j in usable}
    if not (candidates := [j for j in usable if _are_entity_sized(names[j])]):
        return ()

    # A category with many levels is left out of the linear model, where it would explain its own effect.
    labels = encoder.schema.values(rows).numpy() @ label_projection(encoder.target.n_outputs)
    levels = rows.levels.numpy()[:, np.array(features.level_counts, dtype=int) < MIN_ENTITIES]
    residuals = Residuals.after(rows.numbers.numpy(), levels, labels, evened(weights[index].numpy()))
    found: dict[int, float] = {}
    for j in candidates:
        effect, is_number = residuals.effect_of(names[j]), _is_number(features, j)
        if effect.z > CLEAR_Z and effect.variance > MIN_AGREEMENT:
            smoothness = residuals.smoothness(values[j]) if is_number else 0
            if smoothness < MAX_SMOOTHNESS:
                found[j] = effect.variance + 0.05 * (not is_number)
    for first in sorted(found, key=found.__getitem__, reverse=True):
        if features.columns[first].identifier:
            return (first,)
        keys, companions = _refined(first, codes | {first: names[first]}, residuals)
        if not _is_number(features, first):
            return tuple(sorted(keys))
        if companions:  # Measurements may be equal by chance, but siblings have more than that in common.
            return tuple(sorted({*keys, *companions}))
    return ()


def _refined(first: int, codes: dict[int, np.ndarray], residuals: Residuals) -> tuple[list[int], list[int]]:
    """Two patients may have one age. So the columns that tell them apart join the first one.

    The second list has the columns that vary across the table, and yet stay the same among siblings.
    """
    keys, entities = [first], codes[first]
    for j in sorted(codes.keys() - {first}):
        finer = combined([entities, codes[j]], len(entities))
        keeps_siblings = _n_with_siblings(finer) >= 0.99 * _n_with_siblings(entities)
        gain = residuals.effect_of(finer).variance - residuals.effect_of(entities).variance
        if keeps_siblings and gain > 0.02:
            keys, entities = [*keys, j], finer

    def is_companion(j: int) -> bool:
        varies = _n_pairs(codes[j]) < 0.8 * len(entities) ** 2
        return varies and _n_pairs(combined([entities, codes[j]], len(entities))) >= 0.97 * _n_pairs(entities)

    return keys, list(filter(is_companion, codes.keys() - {first}))


def entity_of(features: FeatureEncoder, rows: Rows, keys: Sequence[int]) -> Tensor:
    """A hash of each row's entity, in operations that an ONNX file can trace."""
    hashes = _values(features, rows, keys[0])
    for j in keys[1:]:
        hashes = hashes * HASH_MIXER + _values(features, rows, j)
    return hashes


def is_unnamed(features: FeatureEncoder, rows: Rows, keys: Sequence[int]) -> Tensor:
    """Whether all of a row's keys are missing. Such rows are not each other's siblings."""
    gaps = {j: int(_GAP_Z * ENTITY_RESOLUTION) if _is_number(features, j) else 0 for j in keys}
    return torch.stack([_values(features, rows, j) == gap for j, gap in gaps.items()]).all(0)


def entity_codes(features: FeatureEncoder, rows: Rows, keys: Sequence[int]) -> np.ndarray:
    """The entities, numbered from 0. Each unnamed row is one of its own."""
    codes = np.unique(entity_of(features, rows, keys), return_inverse=True)[1]
    codes = np.where(is_unnamed(features, rows, keys), len(rows) + np.arange(len(rows)), codes)
    return np.unique(codes, return_inverse=True)[1]


def _values(features: FeatureEncoder, rows: Rows, position: int) -> Tensor:
    """An integer for each cell of a column, which follows the order of numbers."""
    sources = features.sources
    if _is_number(features, position):
        z = rows.numbers[:, sources.numbers.tolist().index(position), 0]
        return (z.nan_to_num(_GAP_Z).double() * ENTITY_RESOLUTION).round().long()
    if position in sources.ids:
        return rows.tensors["ids"][:, sources.ids.tolist().index(position)]
    return rows.levels[:, sources.levels.tolist().index(position)]


def _is_number(features: FeatureEncoder, position: int) -> bool:
    column = features.columns[position]
    return isinstance(column, Quantity) and column.n_numbers > 0 and not column.identifier


def _can_name(features: FeatureEncoder, position: int) -> bool:
    """A monotone column cannot, since an answer would jump where its value makes the entity a new one."""
    column = features.columns[position]
    is_read = column.identifier or column.n_levels or _is_number(features, position)
    return bool(is_read) and not getattr(column, "direction", 0)


def _are_entity_sized(codes: np.ndarray) -> bool:
    sizes = np.bincount(codes)
    is_many = len(sizes) >= max(MIN_ENTITIES, (len(codes) / 4) ** 0.5)
    are_small = sizes.max() <= MAX_ENTITY_SHARE * len(codes)
    return is_many and are_small and _n_with_siblings(codes) >= MIN_WITH_SIBLINGS * len(codes)


def _n_with_siblings(codes: np.ndarray) -> int:
    return len(codes) - int((np.bincount(codes) == 1).sum())


def _n_pairs(codes: np.ndarray) -> int:
    sizes = np.bincount(codes)
    return int(sizes @ (sizes - 1))
