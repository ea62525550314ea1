"""Scoring each member on the rows that it holds out."""

import math
import time
from collections.abc import Callable

import torch
from torch import Tensor

from .._networks.network import Context, Network
from .._networks.rows import Output
from .._plan import ENOUGH_ANSWERS, FINAL_SHARE
from .._settings import Settings
from .._table.split import Evaluation
from .._threads import in_threads
from .batches import TrainingTable
from .objectives import feature_loss, label_loss

MAX_SCORED_ROWS = 5_000
CONTEXT_ROWS, SOLVED_CONTEXT_ROWS = 2_048, 65_536  # during training, and when the read-out is fitted
TRIAL_ROWS = 256


class Validation:
    """Fixed held-out rows for each member, and a fixed context that leaves them out."""

    def __init__(
        self,
        table: TrainingTable,
        settings: Settings,
        has_regions: bool,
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
        if table.rows.labels.shape[1] == 0:  # few held-out rows are repeated under other masks
            cells = settings.p_feature * n_scored * max(table.rows.observed.shape[1], 1)
            repeats = min(math.ceil(ENOUGH_ANSWERS / cells), 10)
            index, self.weights = index.repeat(1, repeats), self.weights.repeat(1, repeats)
            observed = table.rows[index].observed
            draws = torch.rand(observed.shape, generator=generator, device=device)
            self.chosen = observed & (draws < settings.p_feature)
        self.index, self.truth = index, table.rows[index]
        rows = self.truth if self.chosen is None else self.truth.hide(self.truth.by_field(self.chosen))
        self.rows = rows.without_labels()

        self.table, self._shows_labels = table, settings.p_target < 1
        self._trainable_first = order[(~table.trainable[order]).argsort(stable=True)]
        self.max_context, self._predicted_rows = len(table), settings.max_context
        # A region holds a row's nearest rows. To find as near ones, a random sample must be larger.
        self.use_context(CONTEXT_ROWS if has_regions else min(settings.max_context, CONTEXT_ROWS))

    def use_context(self, n_rows: int) -> None:
        index = self._trainable_first[: min(n_rows, self.max_context)]
        rows, self.context_weights = self.table.rows[index], self.table.weights_of(index)
        self.context = rows if self._shows_labels else rows.without_labels()

    def __len__(self) -> int:
        return self.weights.numel()

    @torch.no_grad()
    def predict(self, network: Network) -> tuple[Output, Context]:
        context = network.eval().encode_context(self.context, self.context_weights.log())
        size = min(network.chunk_size(), network.attending_rows(len(self.context)))
        chunks = in_threads(lambda rows: network.predict(rows, context), self.rows.split(size))
        return Output(*(torch.cat(parts, 1) for parts in zip(*chunks, strict=True))), context

    @torch.no_grad()
    def losses(self, network: Network, output: Output) -> Tensor:
        """(members,). It is 0 for a member that could hold nothing out."""
        if self.chosen is None:
            return label_loss(network, output, self.truth, self.weights)
        return feature_loss(network, output, self.truth, self.chosen, self.weights)

    def evaluate(self, network: Network, solves: bool) -> Evaluation:
        """After training. Members that hold out the same rows are averaged, as they will be in prediction."""
        self.use_context(self._final_rows(solves))
        (output, context), members = self.predict(network), list(range(network.size.members))
        ensembles = [members] if self.is_shared else [[member] for member in members]
        answers = torch.stack([network.schema.target.average(output.scores[each]) for each in ensembles])
        groups = self.table.groups[self._trainable_first[: len(self.context)]]
        held_out = self.truth, self.weights, self.n_distinct, output, ensembles, answers
        return Evaluation(*held_out, context, self.context, self.context_weights, groups)

    def _final_rows(self, solves: bool) -> int:
        return SOLVED_CONTEXT_ROWS if solves else self._predicted_rows

    @torch.no_grad()
    def fit_to_time(self, network: Network, solves: bool, left: float) -> tuple[float, float]:
        """Shrink the contexts to the seconds `left`. Return those of a validation and of `evaluate`."""
        context, bias = self.context[:TRIAL_ROWS], self.context_weights[:, :TRIAL_ROWS].log()

        def trial() -> float:
            began = time.monotonic()
            network.eval().encode_context(context, bias)
            bias.sum().item()  # waits for the device
            return time.monotonic() - began

        per_row = min(trial(), trial()) / len(context)  # the first also pays for a cold device

        def seconds(n_context: int) -> float:
            """A row's cost grows with its context. In "paper", the context attends to itself too."""
            attending = 1 + n_context / (4 * TRIAL_ROWS)
            of_context = n_context * (1 if network.attends_locally else attending)
            return per_row * (self.weights.shape[1] * attending + of_context)

        sizes, costs = [], []
        n_final_rows = self._final_rows(solves) if solves or network.has_quantiles else 0
        wanted = len(self.context), min(n_final_rows, self.max_context)
        for n_context, share in zip(wanted, (FINAL_SHARE / 2, FINAL_SHARE), strict=True):
            while n_context > TRIAL_ROWS and seconds(n_context) > share * left:
                n_context //= 2
            sizes.append(n_context)
            costs.append(min(seconds(n_context), 2 * share * left))
        self.use_context(sizes[0])
        self.max_context = max(sizes)
        return costs[0], costs[1]


def _scored_rows(table: TrainingTable, order: Tensor) -> tuple[Tensor, Tensor]:
    """(members, rows), padded with rows of weight 0; and their weights.

    Where more are held out than are scored, those of a rare class have the better chance, and less weight.
    """
    n_held = int(table.held_out.sum(1).max())
    draws = torch.empty_like(table.weights).index_put_((order,), torch.arange(len(order)).to(table.weights))
    priorities = (draws + 1) / len(order) / (table.oversampling if n_held > MAX_SCORED_ROWS else 1)
    count = min(n_held, MAX_SCORED_ROWS)
    chosen = [priorities.where(held, math.inf).topk(count, largest=False) for held in table.held_out]
    lowest, index = (torch.stack(parts) for parts in zip(*chosen, strict=True))
    weights = table.weights[index] * lowest.isfinite()
    if n_held > MAX_SCORED_ROWS:
        common_chance = lowest[:, -1:].clamp(max=1)
        weights = weights * common_chance / (common_chance * table.oversampling[index]).clamp(max=1)
    return index, weights
