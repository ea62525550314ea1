"""Rows that belong together, such as a patient's visits or near copies, and whether a row's entity is known.

An entity is named by a few columns whose values its rows share. What shows it is that those rows' labels
agree, beyond what a linear model of the other columns explains, and beyond what nearby values share.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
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


def find_entities(
    encoder: RowEncoder, rows: Rows, weights: Tensor, barred: Collection[int | None]
) -> tuple[int, ...]:
    """The positions of the columns that name an entity. There are none if the rows form no entities."""
    index = np.random.default_rng(0).permutation(informative(rows, weights).nonzero()[:, 0].numpy())[
        :EVIDENCE_ROWS
    ]
    rows, features = rows[index], encoder.features
    usable = [j for j in range(len(features.columns)) if j not in barred and _can_name(features, j)]
    values = {j: _values(features, rows, j).numpy() for j in usable}
    codes = {j: pd.factorize(column)[0] for j, column in values.items()}
    if not (candidates := [j for j in usable if _are_entity_sized(codes[j])]):
        return ()

    # A category with many levels is left out of the linear model, where it would explain its own effect.
    labels = encoder.schema.values(rows).numpy() @ label_projection(encoder.target.n_outputs)
    levels = rows.levels.numpy()[:, np.array(features.level_counts, dtype=int) < MIN_ENTITIES]
    residuals = Residuals.after(rows.numbers.numpy(), levels, labels, evened(weights[index].numpy()))
    found: dict[int, float] = {}
    for j in candidates:
        effect, is_number = residuals.effect_of(codes[j]), _is_number(features, j)
        if effect.z > CLEAR_Z and effect.variance > MIN_AGREEMENT:
            smoothness = residuals.smoothness(values[j]) if is_number else 0
            found |= {j: effect.variance + 0.05 * (not is_number)} if smoothness < MAX_SMOOTHNESS else {}
    for first in sorted(found, key=found.__getitem__, reverse=True):
        if features.columns[first].identifier:
            return (first,)
        keys, companions = _refined(first, codes, residuals)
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
        if (
            keeps_siblings
            and residuals.effect_of(finer).variance > residuals.effect_of(entities).variance + 0.02
        ):
            keys, entities = [*keys, j], finer
    varied = [j for j in codes.keys() - {first} if _n_pairs(codes[j]) < 0.8 * len(entities) ** 2]
    return keys, [
        j
        for j in varied
        if _n_pairs(combined([entities, codes[j]], len(entities))) >= 0.97 * _n_pairs(entities)
    ]


def entity_of(features: FeatureEncoder, rows: Rows, keys: Sequence[int]) -> Tensor:
    """A hash of each row's entity, in operations that an ONNX file can trace."""
    hashes = _values(features, rows, keys[0])
    for j in keys[1:]:
        hashes = hashes * HASH_MIXER + _values(features, rows, j)
    return hashes


def _values(features: FeatureEncoder, rows: Rows, position: int) -> Tensor:
    """An integer for each cell of a column, which follows the order of numbers."""
    sources = features.sources
    if _is_number(features, position):
        z = rows.numbers[:, sources.numbers.tolist().index(position), 0]
        return (z.nan_to_num(2.0**20).double() * ENTITY_RESOLUTION).round().long()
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
    return (
        is_many
        and sizes.max() <= MAX_ENTITY_SHARE * len(codes)
        and _n_with_siblings(codes) >= MIN_WITH_SIBLINGS * len(codes)
    )


def _n_with_siblings(codes: np.ndarray) -> int:
    return len(codes) - int((np.bincount(codes) == 1).sum())


def _n_pairs(codes: np.ndarray) -> int:
    sizes = np.bincount(codes)
    return int(sizes @ (sizes - 1))
