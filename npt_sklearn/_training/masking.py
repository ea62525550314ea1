"""Stochastic masking (Kossen et al., 2021, section 2.6), drawn on the device with no sync to the host.

Of the cells that are chosen, nine in ten are hidden and one gets a random value. All are scored.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from .._networks.network import Network
from .._networks.rows import NetworkInput, Rows, Schema, normal_numbers
from .._settings import Settings
from .batches import TrainingTable
from .schedule import Rates

P_RANDOM = 0.1


class MaskedBatch(NamedTuple):
    """A batch, and what the network is to restore from it."""

    inputs: NetworkInput
    truth: Rows
    chosen: Tensor | None  # (rows, columns): the feature cells that are scored, if any were drawn
    row_weights: Tensor  # (members, rows): the weight of those cells
    label_weights: Tensor  # (members, rows): 0 where a label is not scored
    class_factors: Tensor | None = None  # (classes,), as in `TrainingTable`

    def piece(self, rows: slice) -> "MaskedBatch":
        whole = self.inputs
        return self._replace(
            inputs=whole._replace(rows=whole.rows[rows], bias=whole.bias[:, rows], groups=whole.groups[rows]),
            truth=self.truth[rows],
            chosen=None if self.chosen is None else self.chosen[rows],
            row_weights=self.row_weights[:, rows],
            label_weights=self.label_weights[:, rows],
        )


def mask_batch(
    table: TrainingTable,
    index: Tensor,
    network: Network,
    settings: Settings,
    generator: torch.Generator | None,
    rates: Rates,
    with_peers: bool = True,
) -> MaskedBatch:
    """Mask the rows `index` of the table."""
    n_withheld = min(math.ceil(settings.p_target * len(index)), len(index))
    groups = table.groups[index]
    first, withheld = _withhold(groups, n_withheld, generator)
    truth, weights = table.rows[index], table.weights_of(index) / table.oversampling[index]
    rows, chosen = truth, None
    if rates.p_feature:
        rows, chosen = _mask_features(truth, rates.p_feature, network.level_index.counts, generator)

    if settings.p_target == 1:  # no label shows, so every row can be both context and scored
        labels, context_weights = torch.full_like(truth.labels, math.nan), weights
    else:
        labels = _mask_labels(truth.labels, withheld, network.schema, generator)
        context_weights = weights * ~withheld
    scored = truth.labelled if network.scores_context else truth.labelled & withheld
    rows, peers = replace(rows, labels=labels), first[: settings.constants.peer_group if with_peers else 0]
    inputs = NetworkInput(rows, context_weights.log(), groups, peers, rates.dropout_scale)
    return MaskedBatch(inputs, truth, chosen, weights, weights * scored, table.class_factors)


def _withhold(groups: Tensor, count: int, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
    """Shuffle whole groups. Give the first `count` rows, and a mask of them with the rest of their groups."""
    group_numbers = torch.searchsorted(groups.sort().values, groups)  # below len(groups), unlike their codes
    turn_of_group = torch.randperm(len(groups), generator=generator, device=groups.device)[group_numbers]
    first = turn_of_group.argsort()[:count]
    last_turn = turn_of_group[first[-1:]] if count else -1
    return first, turn_of_group <= last_turn


def _mask_features(
    rows: Rows, p: float, level_counts: Tensor, generator: torch.Generator | None
) -> tuple[Rows, Tensor]:
    observed, device = rows.observed, rows.levels.device
    draws = torch.rand(observed.shape, generator=generator, device=device)
    chosen, randomised = observed & (draws < p), observed & (draws < P_RANDOM * p)
    numeric, categorical = rows.by_field(randomised).values()

    numbers = normal_numbers(
        torch.randn(numeric.shape, generator=generator, device=device, dtype=rows.numbers.dtype)
    )
    levels = 1 + (torch.rand(categorical.shape, generator=generator, device=device) * level_counts).long()

    rows = rows.hide(rows.by_field(chosen))
    numbers, levels = numbers.where(numeric[..., None], rows.numbers), levels.where(categorical, rows.levels)
    return replace(rows, numbers=numbers, levels=levels), chosen


def _mask_labels(
    labels: Tensor, withheld: Tensor, schema: Schema, generator: torch.Generator | None
) -> Tensor:
    noise = torch.randn(labels.shape, generator=generator, device=labels.device, dtype=labels.dtype)
    hidden = torch.rand(len(labels), 1, generator=generator, device=labels.device) >= P_RANDOM
    return schema.target.random_labels(noise).masked_fill(hidden, math.nan).where(withheld[:, None], labels)
