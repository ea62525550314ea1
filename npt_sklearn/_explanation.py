"""Shapley values of a table's columns against a background, from a few fixed orders of bringing them in.

A column that is left out enters the model as the mean of its cells' vectors over the background, which costs
one prediction where trying each background row would cost hundreds. The answer for a mean is not the mean
answer, so the background's own mean contributions are measured too, and subtracted.
"""

import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ._frozen import (
    BASE_ROWS,
    CENTRING_ROWS,
    EVALUATIONS,
    EXACT_COLUMNS,
    IMPORTANCE_EVALUATIONS,
    IMPORTANCE_ROWS,
    KEY_WIDTH,
    MEAN_CELL_ROWS,
)
from ._legacy.model import OldModel
from ._model.kernels import ColumnKernel, Kernel
from ._model.model import FittedModel, PredictOptions
from ._model.predictor import LazyRows, Predictor
from ._networks.rows import Rows, WorkingRows
from ._progress import progress, showing_progress

Answer = Callable[[Predictor, LazyRows], np.ndarray]  # (rows, ...)


class Background(NamedTuple):
    rows: LazyRows
    weights: np.ndarray


def explain(
    model: FittedModel, source: LazyRows, options: PredictOptions, background: LazyRows | None
) -> tuple[np.ndarray, np.ndarray]:
    """The contributions and the base, in the user's units. The usual background is the training rows."""
    if background is not None:
        equal_weights = Background(background, np.ones(background.n_rows))
        return Explainer(model, options, equal_weights).explain(source)
    memo = model.runtime(options).memo
    if "explainer" not in memo:
        memo["explainer"] = _against_training_rows(model, options, decodes=True)
    return memo["explainer"].explain(source)


def importances(model: FittedModel, options: PredictOptions) -> np.ndarray:
    """The columns' shares of the mean size of the contributions, over some stored rows."""
    memo, table = model.runtime(options).memo, model.table
    if "importances" not in memo:
        coalitions, _ = plan(len(model.encoder.used_columns))
        count = np.clip(IMPORTANCE_EVALUATIONS // len(coalitions), *IMPORTANCE_ROWS)
        n_spare = int(table.informative.sum()) // 3
        index = table.sample(max(min(int(count), n_spare), 1))
        # These rows leave the context, or else each would find its own label there.
        others = model.with_table(replace(table, weights=table.weights.index_fill(0, index[:n_spare], 0)))
        explainer = _against_training_rows(others, options, decodes=False)
        contributions, _ = explainer.explain(LazyRows.of(table.rows[index].without_labels()))
        sizes = table.weights[index].double().numpy() @ np.abs(contributions).sum(2)
        memo["importances"] = sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))
    return memo["importances"].copy()


def _against_training_rows(model: FittedModel, options: PredictOptions, decodes: bool) -> "Explainer":
    table, own = model.table, model.table.own
    rows = LazyRows(len(own), lambda index: table.rows[own[index]].without_labels())
    background = Background(rows, table.sample_weights[own].double().numpy())
    kind = _ExplainerOfBlankRow if isinstance(model, OldModel) else Explainer
    return kind(model, options, background, decodes)


class Explainer:
    def __init__(
        self, model: FittedModel, options: PredictOptions, background: Background, decodes: bool = True
    ) -> None:
        self.model, self.encoder, self.decodes = model, model.encoder, decodes
        self.options = options._replace(transductive=False)
        coalitions, weights = plan(len(self.encoder.used_columns))
        # The first coalition has no column. It is the same for every row, and so cancels in the centring.
        self.absent, self.weights = ~coalitions[1:-1], weights[:, min(len(coalitions) - 1, 1) :]
        sample, shares = self._take_background(background, model.predictor(options))
        self.centre, self.base = (np.tensordot(shares, each, 1) for each in self._uncentred(sample))

    def answer(self, predictor: Predictor, rows: LazyRows) -> np.ndarray:
        answers = self.model.predict(rows, self.options, predictor)
        return self.encoder.target.decode(answers) if self.decodes else answers

    def _take_background(self, background: Background, predictor: Predictor) -> tuple[Rows, np.ndarray]:
        """Sets what a left-out cell becomes. Returns the rows to centre on, and their shares."""
        sample, shares = _stand_in(background, predictor, self.answer)
        self.predictor = _around(predictor, sample, torch.from_numpy(shares))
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
        left_out = left_out | rows.tensors.get("left_out", False)
        return _PartialRows(**rows.with_cells_of(self.reference, masks).tensors | {"left_out": left_out})


class _ExplainerOfBlankRow(Explainer):
    """For a model of format 1 or 2, whose explanations start from the answer with every column left out."""

    def _take_background(self, background: Background, predictor: Predictor) -> tuple[Rows, np.ndarray]:
        table, index = predictor.table, predictor.table.sample(MEAN_CELL_ROWS)
        every_column = np.ones((1, len(self.encoder.used_columns)), dtype=bool)
        self.predictor = _around(predictor, table.rows[index], table.weights[index])
        self.reference = table.rows[:1].without_labels().hide(self.encoder.masks_of(every_column))
        return self._leave_out(self.reference, every_column), np.ones(1)


@dataclass(frozen=True)
class _PartialRows(WorkingRows):
    left_out: Tensor | None = None  # (rows, columns): the cells that are replaced by their column's mean.


@dataclass(frozen=True, eq=False)
class _KernelAround(ColumnKernel):
    mean_point: Tensor

    def points(self, rows: Rows, keys: Tensor) -> Tensor:
        points, left_out = super().points(rows, keys), rows.tensors.get("left_out")
        if left_out is None:
            return points
        numbers = left_out[:, : rows.numbers.shape[1]]
        return self.mean_point.where(torch.cat([numbers, numbers, left_out[:, self.columns]], 1), points)


@torch.inference_mode()  # There is no autocast, which would round the cells.
def _around(predictor: Predictor, rows: Rows, weights: Tensor) -> Predictor:
    """A view of the predictor, in which a cell that is left out is the mean of those of these rows."""
    view, rows, network = copy.copy(predictor), predictor.place(rows), predictor.network
    shares = (weights / weights.sum()).to(rows.numbers)
    chunks = zip(rows.split(256), shares.split(256), strict=True)
    mean_cells = torch.stack([network.cells_of(chunk) @ part for chunk, part in chunks]).sum(0)[..., None]

    def cells_of(rows: Rows) -> Tensor:
        cells, left_out = network.cells_of(rows), rows.tensors.get("left_out")
        return cells if left_out is None else torch.where(left_out.T[:, None], mean_cells, cells)

    def around(kernel: Kernel) -> Kernel:
        if not isinstance(kernel, ColumnKernel):
            return kernel
        mean_point = (shares[:, None] * kernel.points(rows, shares)).sum(0)
        return _KernelAround(**vars(kernel), mean_point=mean_point)

    view.network = copy.copy(network)
    vars(view.network)["cells_of"] = cells_of
    view.read_out = replace(view.read_out, kernels=tuple(map(around, view.read_out.kernels)))
    return view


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
