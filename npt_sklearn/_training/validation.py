"""Scoring each member on the rows that it holds out."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._networks.network import Context, Network
from .._networks.rows import Output
from .._settings import Settings
from .masking import hide
from .objectives import feature_loss, label_loss
from .table import TrainingTable

MAX_SCORED_ROWS = 5_000
CONTEXT_ROWS = 2_048
MIN_HIDDEN_CELLS = 1_000  # without labels, few held-out rows are repeated under other masks to reach this


class Validation:
    """Fixed held-out rows for each member, and a fixed context that leaves them out."""

    def __init__(
        self,
        table: TrainingTable,
        settings: Settings,
        generator: torch.Generator | None,
        scoring: Callable[["Validation", Tensor], list[float]] | None = None,
    ) -> None:
        self.scoring, device = scoring, table.weights.device
        order = torch.randperm(len(table), generator=generator, device=device)
        index, self.weights = _scored_rows(table, order)
        n_scored = index.shape[1]
        self.is_shared = bool((table.held_out == table.held_out[0]).all())
        self.n_distinct = min(int(table.held_out.any(0).sum()), int((self.weights > 0).sum()))

        self.chosen = None
        if table.rows.labels.shape[1] == 0:
            cells = settings.p_feature * n_scored * max(table.rows.observed.shape[1], 1)
            repeats = min(math.ceil(MIN_HIDDEN_CELLS / cells), 10)
            index, self.weights = index.repeat(1, repeats), self.weights.repeat(1, repeats)
            observed = table.rows[index].observed
            self.chosen = observed & (
                torch.rand(observed.shape, generator=generator, device=device) < settings.p_feature
            )
        self.index, self.truth = index, table.rows[index]
        rows = self.truth if self.chosen is None else hide(self.truth, self.chosen)
        self.rows = rows.without_labels()

        self._table, self._shows_labels = table, settings.p_target < 1
        self._trainable_first = order[(~table.trainable[order]).argsort(stable=True)]
        self.max_context = len(table)
        self.use_context(min(settings.max_context, CONTEXT_ROWS))

    def use_context(self, n_rows: int) -> None:
        index = self._trainable_first[: min(n_rows, self.max_context)]
        rows, self.context_weights = self._table.rows[index], self._table.weights_of(index)
        self.context = rows if self._shows_labels else rows.without_labels()

    @property
    def context_share(self) -> float:
        """Of the training rows."""
        return min(len(self.context) / int(self._table.trainable.sum().clamp(min=1)), 1)

    def __len__(self) -> int:
        return self.weights.numel()

    @torch.no_grad()
    def predict(self, network: Network) -> tuple[Output, Context]:
        context = network.eval().encode_context(self.context, self.context_weights.log())
        chunks = [network.predict(rows, context) for rows in self.rows.split(min(network.chunk_size(), 1024))]
        return Output(*(torch.cat(parts, 1) for parts in zip(*chunks, strict=True))), context

    @torch.no_grad()
    def losses(self, network: Network, output: Output) -> Tensor:
        """(members,). It is 0 for a member that could hold nothing out."""
        if self.chosen is None:
            return label_loss(network, output, self.truth, self.weights)
        return feature_loss(network, output, self.truth, self.chosen, self.weights)


def _scored_rows(table: TrainingTable, order: Tensor) -> tuple[Tensor, Tensor]:
    """(members, rows), padded with rows of weight 0; and their weights.

    Where more are held out than are scored, those of a rare class have the better chance, and less weight.
    """
    n_held = int(table.held_out.sum(1).max())
    draws = torch.empty_like(table.weights).index_put_((order,), torch.arange(len(order)).to(table.weights))
    priorities = (draws + 1) / len(order) / (table.boosts if n_held > MAX_SCORED_ROWS else 1)
    chosen = [
        priorities.where(held, math.inf).topk(min(n_held, MAX_SCORED_ROWS), largest=False)
        for held in table.held_out
    ]
    lowest, index = (torch.stack(parts) for parts in zip(*chosen, strict=True))
    weights = table.weights[index] * lowest.isfinite()
    if n_held > MAX_SCORED_ROWS:
        common_chance = lowest[:, -1:].clamp(max=1)
        weights = weights * common_chance / (common_chance * table.boosts[index]).clamp(max=1)
    return index, weights
