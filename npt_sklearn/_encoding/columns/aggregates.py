"""The group-by that a careful user would write over a parent's children, and which of its results to keep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from ..._saved import saved
from ..evidence import Residuals
from .children import Children

MAX_AGGREGATES, MAX_CANDIDATES = 64, 2_000
COMMON_LEVEL = 0.15  # numbers are also aggregated within each level that this share of the parents have


@saved
@dataclass(frozen=True)
class Aggregate:
    function: str  # "count", "share", "distinct", "sum", "mean", "std", "min", "max" or "latest"
    number: int = -1  # which of the children's numbers it takes, if any
    field: int = -1  # and which categorical field
    level: int = 0  # if not 0, only the children with this level of that field count
    n_latest: int = 1  # for "latest", which is the mean of so many children


def aggregate(children: Children, aggregates: Sequence[Aggregate]) -> np.ndarray:
    """(aggregates, parents). A mean or an extreme of no children is a gap."""
    parents, n_parents = children.parents, len(children.counts)
    results = np.empty((len(aggregates), n_parents))

    @cache
    def with_level(field: int, level: int) -> np.ndarray | slice:
        return np.flatnonzero(children.levels[:, field] == level) if level else slice(None)

    for result, each in zip(results, aggregates, strict=True):
        chosen = with_level(each.field, each.level)
        if each.number >= 0:
            result[:] = _of_numbers(each, children.numbers[each.number, chosen], parents[chosen], n_parents)
        elif each.function == "distinct":
            first = first_of_each_parent(children.levels[:, each.field], parents)
            result[:] = np.bincount(parents[first], minlength=n_parents)
        else:
            counts = np.bincount(parents[chosen], minlength=n_parents)
            result[:] = counts / children.counts.clip(min=1) if each.function == "share" else counts
    return np.where(np.isinf(results), np.nan, results)


def _of_numbers(each: Aggregate, values: np.ndarray, parents: np.ndarray, n_parents: int) -> np.ndarray:
    values, parents = values[~np.isnan(values)], parents[~np.isnan(values)]
    counts = np.bincount(parents, minlength=n_parents)
    ends, result = counts.cumsum(), np.full(n_parents, np.nan)
    if each.function in ("min", "max"):
        extreme = np.minimum if each.function == "min" else np.maximum
        result[counts > 0] = extreme.reduceat(values, (ends - counts)[counts > 0])
        return result
    if each.function == "latest":
        values = values * (ends[parents] - np.arange(len(values)) <= each.n_latest)
        counts = counts.clip(max=each.n_latest)
    sums = np.bincount(parents, values, n_parents)
    if each.function == "sum":
        return sums
    with np.errstate(all="ignore"):
        means = sums / counts
        if each.function == "std":
            return np.sqrt(np.bincount(parents, (values - means[parents]) ** 2, n_parents) / counts)
    return means


def first_of_each_parent(codes: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """The positions of the children that are the first in their set with their code."""
    return np.flatnonzero(~pd.Series(parents * (codes.max(initial=0) + 2) + codes).duplicated())


def candidates(children: Children, amounts: Sequence[int], is_timed: bool) -> Iterator[Aggregate]:
    """The simplest come first. `amounts` has the positions of the numbers that are worth adding up."""
    yield Aggregate("count")
    yield from (Aggregate("mean", number) for number in range(len(children.numbers)))
    for number in amounts:
        yield from (Aggregate(function, number) for function in ("sum", "std", "min", "max"))
        yield from (Aggregate("latest", number, n_latest=n) for n in (1, 3, 10) if is_timed)
    within = []
    for field, codes in enumerate(children.levels.T):
        yield Aggregate("distinct", field=field)
        n_parents = np.bincount(codes[first_of_each_parent(codes, children.parents)], minlength=1)
        for level in (1 + np.argsort(-n_parents[1:], kind="stable")[: 4 * MAX_AGGREGATES]).tolist():
            yield from (Aggregate(function, -1, field, level) for function in ("count", "share"))
            within += [(field, level)] * bool(n_parents[level] >= COMMON_LEVEL * len(children.counts))
    for function in ("mean", "sum", "min", "max", "latest")[: None if is_timed else -1]:
        yield from (Aggregate(function, number, *level) for level in within for number in amounts)


def select(values: np.ndarray, labels: Residuals) -> list[int]:
    """By forward selection: each next one explains most of what those before it have left of the labels.

    `values` is (candidates, parents). The first is always kept, and no constant or repeat of another is.
    """
    ranks = pd.DataFrame(values.T).rank()
    left = ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy(np.float32).T / len(ranks) ** 0.5
    residuals, chosen = labels.weighted.astype(np.float32), [0]
    while len(chosen) < MAX_AGGREGATES:
        direction = left[chosen[-1]] / (np.linalg.norm(left[chosen[-1]]) or 1)
        left -= np.outer(left @ direction, direction)
        variances = np.einsum("cp,cp->c", left, left)
        # As in a ridge, or the small difference between two near copies would seem to explain much.
        gains = np.square(left @ residuals).sum(1) / (variances + 0.1)
        if variances.max() < 1e-4:
            break
        chosen.append(int(np.where(variances < 1e-4, -1, gains).argmax()))
    return sorted(chosen)
