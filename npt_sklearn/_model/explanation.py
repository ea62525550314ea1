"""Shapley values of a table's columns, from a few fixed orders in which they are brought in.

A column that is left out enters the network as the mean of its cells' vectors. Hiding the cell would not do:
the network takes that for a gap, which may mean something, and it has seldom met many gaps at once.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from .._frozen import EVALUATIONS, EXACT_COLUMNS, MEAN_CELL_ROWS
from .._networks.rows import Rows
from .._progress import progress, showing_progress
from .predictor import LazyRows, Predictor


class Explainer:
    def __init__(self, predictor: Predictor, sources: dict[str, np.ndarray], n_columns: int) -> None:
        self.predictor, self.sources, self.n_columns = predictor, sources, n_columns
        self.used = np.unique(np.concatenate(list(sources.values())))
        coalitions, self.weights = _plan(len(self.used))
        # The first coalition has no column, and the last has all.
        self.absent = np.zeros((len(coalitions), n_columns), dtype=bool)
        self.absent[:, self.used] = ~coalitions
        table, index = predictor.table, predictor.table.sample(MEAN_CELL_ROWS)
        rows, weights = table.rows[index], table.weights[index] / table.weights[index].sum()
        with torch.inference_mode():  # without autocast, which would round the cells
            chunks = zip(predictor.place(rows).split(256), weights.split(256), strict=True)
            sums = [predictor.network.cells_of(chunk) @ w.to(chunk.labels) for chunk, w in chunks]
            predictor.network.mean_cells = torch.stack(sums).sum(0)[..., None]

    def explain(
        self, source: LazyRows, answer: Callable[[LazyRows], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Contributions (rows, columns, ...) and the base (rows, ...), where `answer` gives (rows, ...)."""
        answers = answer(source)
        base = answer(LazyRows.of(self._leave_out(source.take(np.arange(1)), self.absent[:1])))
        contributions = np.zeros((source.n_rows, self.n_columns, *answers.shape[1:]))
        between = self.absent[1:-1]
        size = max(self.predictor.network.schema.rows_per_block // max(len(between), 1), 1)
        for start in progress(range(0, source.n_rows, size), "Explaining", always=True):
            index = np.arange(start, min(start + size, source.n_rows))
            values = np.empty((len(index), len(self.absent), *answers.shape[1:]))
            values[:, 0], values[:, -1] = base, answers[index]
            if len(between):
                with showing_progress(False):
                    partial = answer(self._coalitions(source.take(index), between))
                values[:, 1:-1] = partial.reshape(len(index), len(between), *answers.shape[1:])
            gains = values - base
            contributions[index[:, None], self.used] = np.einsum("uc,rc...->ru...", self.weights, gains)
        return contributions, np.repeat(base if len(self.used) else answers[:1], source.n_rows, 0)

    def _coalitions(self, rows: Rows, absent: np.ndarray) -> LazyRows:
        def take(index: np.ndarray) -> Rows:
            return self._leave_out(rows[index // len(absent)], absent[index % len(absent)])

        return LazyRows(len(rows) * len(absent), take)

    def _leave_out(self, rows: Rows, absent: np.ndarray) -> Rows:
        """The network gets the mean cell. To target encoding, such a column is a gap or a new ID."""
        masks = {name: torch.from_numpy(absent[:, source]) for name, source in self.sources.items()}
        return replace(rows.hide(masks), left_out=torch.cat([masks["numbers"], masks["levels"]], 1))


def _plan(n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The coalitions (coalitions, columns), from none to all, and their weights (columns, coalitions).

    An order and its reverse are exact for all effects of one column or two.
    """
    if n_columns <= EXACT_COLUMNS:
        orders = [np.array(order, dtype=int) for order in itertools.permutations(range(n_columns))]
    else:
        rng, n_pairs = np.random.default_rng(0), max(EVALUATIONS // (2 * n_columns - 2), 1)
        orders = [order[::step] for order in map(rng.permutation, [n_columns] * n_pairs) for step in (1, -1)]
    chains = np.concatenate([np.argsort(order) < np.arange(n_columns + 1)[:, None] for order in orders])
    coalitions, places = np.unique(np.column_stack([chains.any(1), chains]), axis=0, return_inverse=True)
    weights = np.zeros((n_columns, len(coalitions)))
    for order, chain in zip(orders, places.reshape(len(orders), -1), strict=True):
        weights[order, chain[1:]] += 1 / len(orders)
        weights[order, chain[:-1]] -= 1 / len(orders)
    return coalitions[:, 1:], weights
