"""Statistical tests of whether a column has an effect on the labels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

EVIDENCE_ROWS = 100_000  # a larger table is sampled
N_SIGN_FLIPS = 32
CLEAR_Z = 4.0  # standard errors, from which an effect is no chance
MAX_PREDICTORS = 256  # the most inputs that one linear map is given
MAX_LABEL_WIDTH = 32


def label_projection(n_outputs: int) -> np.ndarray:
    """(outputs, width): the identity or, for many classes or targets, a random one."""
    if n_outputs <= MAX_LABEL_WIDTH:
        return np.eye(n_outputs, dtype=np.float32)
    draws = np.random.default_rng(0).normal(size=(n_outputs, MAX_LABEL_WIDTH))
    return np.ascontiguousarray(np.linalg.qr(draws)[0], dtype=np.float32)


def correlations(columns: Any, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(columns,): the size of each one's strongest correlation with a label. `columns` may be sparse."""
    shares = weights / weights.sum()
    centred = labels - shares @ labels
    variances = (columns * columns).T @ shares - (columns.T @ shares) ** 2
    products = np.outer(variances, shares @ centred**2).clip(min=1e-30)
    return (np.abs(columns.T @ (centred * shares[:, None])) / np.sqrt(products) * (products > 1e-12)).max(1)


def best_predictors(columns: Any, labels: np.ndarray, weights: np.ndarray) -> Any:
    """As many columns as a linear model has room for. They are ranked, so their order does not count."""
    room = min(MAX_PREDICTORS, len(labels) // 5)
    return columns[:, np.sort(np.argsort(-correlations(columns, labels, weights))[:room])]


def evened(weights: np.ndarray) -> np.ndarray:
    """Up to their median. A light row may be noisier, but a few heavy ones must not be the whole evidence."""
    return np.minimum(weights / np.median(weights), 1)


class Effect(NamedTuple):
    """The variance of a random effect, as a share of the residuals'."""

    variance: float
    standard_error: float

    @property
    def z(self) -> float:
        return self.variance / self.standard_error


class Residuals(NamedTuple):
    """What is left of the labels, with a variance of 1 over all outputs, times each row's weight."""

    weighted: np.ndarray  # (rows, outputs)
    weights: np.ndarray  # (rows,)

    @classmethod
    def of(cls, labels: np.ndarray, weights: np.ndarray) -> "Residuals":
        centred = labels - np.average(labels, axis=0, weights=weights)
        deviation = np.sqrt(np.average(np.square(centred).sum(1), weights=weights)) or 1
        return cls(centred * weights[:, None] / deviation, weights)

    @classmethod
    def after(
        cls, numbers: np.ndarray, levels: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> "Residuals":
        """The residuals of a linear model of the cells. Faint effects stand out better in them."""
        ranks = sparse.csr_matrix(np.nan_to_num(numbers[..., 2]), dtype=np.float64)
        indicators = (_indicators(column)[1:].T for column in levels.T)
        columns = sparse.csc_array(sparse.hstack([ranks, *indicators]))
        design = np.column_stack([np.ones(len(labels)), best_predictors(columns, labels, weights).toarray()])
        weighted = design.T * weights
        gram = weighted @ design + 1e-3 * weights.mean() * np.eye(design.shape[1])
        centred = labels - np.average(labels, axis=0, weights=weights)
        coefficients = linalg.cho_solve(linalg.cho_factor(gram), weighted @ centred)
        return cls.of(centred - design @ coefficients, weights)

    def take(self, rows: np.ndarray | slice) -> "Residuals":
        return Residuals(self.weighted[rows], self.weights[rows])

    def slopes(self, ranks: np.ndarray) -> Iterator["Residuals"]:
        """The residuals times each number. A column that changes its slope has an effect on them.

        A slope that varies leaves large residuals at both ends of its number, so those numbers are tried.
        """
        labels, ranks = self.weighted / self.weights[:, None], np.nan_to_num(ranks).astype(np.float64)
        ranks -= ranks.mean(0)
        signs_of_slopes = correlations(ranks**2, np.linalg.norm(labels, axis=1, keepdims=True), self.weights)
        for number in np.argsort(-signs_of_slopes)[: MAX_LABEL_WIDTH // labels.shape[1]]:
            yield Residuals.of(labels * ranks[:, number, None], self.weights)

    def effect_of(self, values: np.ndarray) -> Effect:
        """Estimated from the covariance of rows that share a value. A value weighs as much as its rows."""
        indicators = _indicators(values)
        shares, squares = 1 / indicators.getnnz(axis=1), np.square(self.weighted).sum(1)
        products = np.square(indicators @ self.weighted).sum(1) - indicators @ squares
        pairs = shares @ (np.square(indicators @ self.weights) - indicators @ self.weights**2)
        null_variance = 2 * shares**2 @ (np.square(indicators @ squares) - indicators @ squares**2)
        if pairs <= 1e-9 or null_variance <= 1e-18:
            return Effect(0.0, np.inf)
        return Effect(shares @ products / pairs, np.sqrt(null_variance) / pairs)

    def follow_counts(self, values: np.ndarray) -> bool:
        """Whether common values go with other labels than rare ones."""
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        logs = np.log(counts)[codes]
        products = (logs - np.average(logs, weights=self.weights))[:, None] * self.weighted
        is_clear = np.abs(products.sum(0)) > CLEAR_Z * np.linalg.norm(products, axis=0)
        return bool(np.ptp(counts) and is_clear.any())

    def smoothness(self, values: np.ndarray) -> float:
        """How much of a value's effect the next values share: about 1 for a quantity, and 0 for an ID."""
        indicators = _indicators(values)
        counts = indicators.getnnz(axis=1)
        sums, totals = indicators @ self.weighted, indicators @ self.weights
        means = np.pad(sums / totals[:, None], [(1, 1), (0, 0)], mode="reflect")
        others = (np.square(totals) - indicators @ self.weights**2) / totals  # of a row's value, without it
        shared = (others / counts) @ (sums * (means[:-2] + means[2:]) / 2).sum(1)
        own = (np.square(sums).sum(1) - indicators @ np.square(self.weighted).sum(1)) @ (1 / counts)
        return shared / own if own > 0 else 1.0

    def depend_on_one(self, terms: sparse.csr_matrix) -> bool:
        """Whether some term correlates with the labels more than the best one would by chance."""
        if not terms.nnz:
            return False
        sums, noise = terms.T @ self.weighted, np.sqrt(terms.power(2).T @ self.weighted**2)
        return bool((np.abs(sums) > noise * (np.sqrt(2 * np.log(sums.size)) + 1)).any())

    def depend_on_all(self, terms: sparse.csr_matrix) -> bool:
        """Whether the terms together go with the labels more than they would by chance."""
        sums = terms.T @ self.weighted
        signs = np.random.default_rng(0).choice([-1, 1], (N_SIGN_FLIPS, len(self.weights), 1))
        flipped = (self.weighted * sign for sign in signs)
        by_chance = [np.square(terms.T @ (residuals - residuals.mean(0))).sum() for residuals in flipped]
        return bool(np.square(sums).sum() > np.mean(by_chance) + CLEAR_Z * np.std(by_chance))


def _indicators(values: np.ndarray) -> sparse.csr_matrix:
    """(distinct values, rows): 1 where a row has a value. The values are in order."""
    codes = np.unique(values, return_inverse=True)[1]
    return sparse.csr_matrix((np.ones(len(codes)), (codes, np.arange(len(codes)))))


class Evidence(NamedTuple):
    """A sample of the training rows, and what their labels show."""

    rows: np.ndarray
    ranks: np.ndarray  # (rows, numbers)
    labels: Residuals
    residuals: Residuals  # of a linear model
