"""Shapley values of a table's columns against a background, from a few fixed orders of bringing them in.

A column that is left out enters the model as the mean of its cells' vectors over the background, which costs
one prediction where trying each background row would cost hundreds. The answer for a mean is not the mean
answer, so the background's own mean contributions are measured too, and subtracted.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from .._frozen import BASE_ROWS, CENTRING_ROWS, EVALUATIONS, EXACT_COLUMNS, KEY_WIDTH
from .._networks.rows import Rows
from .._progress import progress, showing_progress
from .._table.encoder import RowEncoder
from .predictor import LazyRows, Predictor

Answer = Callable[[Predictor, LazyRows], np.ndarray]  # (rows, ...)


class Background(NamedTuple):
    rows: LazyRows
    weights: np.ndarray


class Explainer:
    def __init__(
        self, predictor: Predictor, encoder: RowEncoder, answer: Answer, background: Background
    ) -> None:
        self.encoder, self.answer = encoder, answer
        coalitions, weights = plan(len(encoder.used_columns))
        # The first coalition has no column. It is the same for every row, and so cancels in the centring.
        self.absent, self.weights = ~coalitions[1:-1], weights[:, min(len(coalitions) - 1, 1) :]
        sample, shares = self._take_background(background, predictor)
        self.centre, self.base = (np.tensordot(shares, each, 1) for each in self._uncentred(sample))

    def _take_background(self, background: Background, predictor: Predictor) -> tuple[Rows, np.ndarray]:
        """Sets what a left-out cell becomes. Returns the rows to centre on, and their shares."""
        sample, shares = _stand_in(background, predictor, self.answer)
        self.predictor = predictor.around(sample, torch.from_numpy(shares))
        self.reference = sample.mean(torch.from_numpy(shares))
        return sample, shares

    def explain(self, source: LazyRows) -> tuple[np.ndarray, np.ndarray]:
        """Contributions (rows, columns, ...), and the base (rows, ...)."""
        contributions = np.zeros((source.n_rows, len(self.encoder.features.names), *self.base.shape))
        size = max(self.encoder.schema.rows_per_block // self.weights.shape[1], 1)
        for start in progress(range(0, source.n_rows, size), "Explaining", always=True):
            index = np.arange(start, min(start + size, source.n_rows))
            uncentred, _ = self._uncentred(source.take(index))
            contributions[index[:, None], self.encoder.used_columns] = uncentred - self.centre
        return contributions, np.repeat(self.base[None], source.n_rows, 0)

    def _uncentred(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The used columns' contributions, each up to a constant; and the answers."""
        count = len(self.absent)

        def coalitions(index: np.ndarray) -> Rows:
            return self._leave_out(rows[index // count], self.absent[index % count])

        with showing_progress(False):
            answers = self.answer(self.predictor, LazyRows.of(rows))
            partial = answers[:0]
            if count:
                partial = self.answer(self.predictor, LazyRows(len(rows) * count, coalitions))
        partial = np.reshape(partial, (len(rows), count, *answers.shape[1:]))
        return np.einsum("uc,rc...->ru...", self.weights, np.hstack([partial, answers[:, None]])), answers

    def _leave_out(self, rows: Rows, absent: np.ndarray) -> Rows:
        """The network and the kernel get their mean cells. All other parts get the reference's."""
        masks = self.encoder.masks_of(absent)
        left_out = torch.cat([masks["numbers"], masks["levels"]], 1)
        left_out = left_out if rows.left_out is None else left_out | rows.left_out
        return replace(rows.with_cells_of(self.reference, masks), left_out=left_out)


def _stand_in(background: Background, predictor: Predictor, answer: Answer) -> tuple[Rows, np.ndarray]:
    """A few of the rows, and shares under which their mean answer is that of all."""
    shuffled = np.random.default_rng(0).permutation(background.rows.n_rows)
    index, shares = _systematic_sample(background.weights[shuffled], BASE_ROWS)
    rows = LazyRows(len(index), lambda some: background.rows.take(shuffled[index[some]]))
    if len(index) <= CENTRING_ROWS:
        return rows.take(np.arange(len(index))), shares
    answers = answer(predictor, rows).reshape(len(index), -1)
    keys = predictor.map(lambda chunk: predictor.network.locate(chunk.rows)[:, :KEY_WIDTH], rows)
    by_answer = np.argsort(answers[:, 0], kind="stable")
    chosen, rough_shares = _systematic_sample(shares[by_answer], CENTRING_ROWS)
    chosen = by_answer[chosen]

    # As a survey is calibrated: the least change of the shares that makes the known means exact.
    known = np.hstack([answers, keys])
    known = known[:, np.ptp(known, axis=0) > 0]
    known = (known - shares @ known)[chosen] / known.std(0)
    change = np.linalg.lstsq((known - known.mean(0)).T, -rough_shares @ known, rcond=1e-4)[0]
    return rows.take(chosen), rough_shares + change - change.mean()


def _systematic_sample(weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions at even steps of the summed weight, or all if they are few; and their shares."""
    shares = weights / weights.sum()
    if len(shares) <= size:
        return np.flatnonzero(shares), shares[shares > 0]
    steps = (np.arange(size) + 0.5) / size
    index, counts = np.unique(shares.cumsum().searchsorted(steps), return_counts=True)
    return index, counts / size


def plan(n_columns: int) -> tuple[np.ndarray, np.ndarray]:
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
