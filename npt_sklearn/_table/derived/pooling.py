"""Learnt pooling: a network turns each parent's children into a few numbers of the parent's row.

It is trained on the labels before the NPT is, since beside the aggregates it would learn too slowly to count.
It is cross-fitted, as target encoding is: each member leaves out one fold and gives those rows their numbers,
so the NPT sees numbers that are no better than a new row's. New rows get the members' mean. The members share
one head, which also reads the parent's own columns, and so their numbers mean the same.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..._encoding.columns.children import Children
from ..._encoding.columns.sets import Sets
from ..._encoding.features import FeatureEncoder
from ..._encoding.scaling import NumberScaler
from ..._frozen import CHILD_WIDTH, POOLING_MEMBERS
from ..._networks.rows import Rows, Schema
from ..._networks.sets import FieldEmbedding, SetNetwork, mlp
from ..._plan import ENOUGH_ANSWERS, Work
from ..._progress import progress
from ..._saved import State, restore_fields, restore_weights, saved
from ...nn._layers import drawing_from
from . import Batch, Derived, Draft

POOLING_BATCH, POOLING_RATE = 96, 0.02
SHOWN_CHILDREN = 32  # training sees an even sample of a larger set
CHUNK_CHILDREN = 4_096


class _Scaled(NamedTuple):
    """The children of one column, on the network's device."""

    counts: Tensor  # on the CPU
    numbers: Tensor
    levels: Tensor

    @classmethod
    def of(cls, children: Children, scaler: NumberScaler, device: torch.device) -> "_Scaled":
        numbers = torch.from_numpy(scaler.transform(children.numbers)).to(device)
        return cls(torch.from_numpy(children.counts), numbers, torch.from_numpy(children.levels).to(device))

    def batch(self, parents: Tensor, limit: int | None = None, offset: float = 0.5) -> tuple[Tensor, ...]:
        """The arguments of `SetNetwork`. Beyond the `limit`, children are taken at even steps."""
        counts, starts = self.counts[parents], (self.counts.cumsum(0) - self.counts)[parents]
        shown = counts if limit is None else counts.clamp(max=limit)
        own = torch.repeat_interleave(shown)
        places = torch.arange(len(own)) - (shown.cumsum(0) - shown)[own]
        index = starts[own] + ((places.double() + offset) * counts[own] / shown[own]).long()
        index = index.to(self.numbers.device)
        return self.numbers[index], self.levels[index], shown, counts.to(self.numbers)

    def pooled_by(self, network: nn.Module) -> Tensor:
        """(members, parents, outputs), from all the children, a chunk at a time."""
        chunks = ((self.counts + 1).cumsum(0) // CHUNK_CHILDREN).unique_consecutive(return_counts=True)[1]
        with torch.no_grad():
            parts = torch.arange(len(self.counts)).split(chunks.tolist())
            return torch.cat([network(*self.batch(part)) for part in progress(parts, "Pooling")], 1).cpu()


@saved
@dataclass(frozen=True, eq=False)
class Pooling(Derived):
    networks: nn.ModuleList  # one for each column of sets
    child_scalers: list[NumberScaler]
    scaler: NumberScaler  # of the pooled numbers
    places: np.ndarray  # of the pooled numbers, among all of a row
    #: The hash of each row that it learnt from, and the member that did not, as (2, rows).
    trained_rows: np.ndarray

    @classmethod
    def fit(cls, draft: Draft) -> tuple["Pooling | None", Draft]:
        """The rows get their pooled numbers. A held-out label is not seen, and its row counts as new."""
        if not (children := draft.cells.children):
            return None, draft
        features, rows, plan, work = draft.features, draft.rows, draft.plan, draft.plan.pooling()
        weights = draft.weights * torch.from_numpy(draft.visible)
        # Two parts in nine form each member's fold. The last part is for early stopping.
        folds = torch.from_numpy(draft.split.random_folds(len(rows), 2 * POOLING_MEMBERS + 1) // 2)
        device, scalers = plan.hardware.device, [NumberScaler.fit(each.numbers) for each in children]
        scaled = [_Scaled.of(each, scaler, device) for each, scaler in zip(children, scalers, strict=True)]
        is_own = torch.from_numpy(~np.isin(features.sources.numbers, list(features.of_kind(Sets))))
        is_own = F.pad(is_own, (0, draft.schema.n_numbers - len(is_own)), value=True)  # A history adds some.
        own = Rows(rows.numbers[:, is_own], rows.levels, rows.labels, offsets=rows.offsets)
        own = own.to(device, torch.float32)
        with drawing_from(torch.Generator().manual_seed(plan.seed)):
            networks = _networks(features, attends=plan.children_attend)
            learner = _Learner(networks, len(_places(features)), int(is_own.sum()), draft.schema)
        for network, each in zip(networks, children, strict=True):
            usual, most = each.counts.mean(), np.quantile(each.counts, 0.999)
            network.sizes = torch.tensor([usual, most]).float().clamp(min=1)
        networks = _train(learner.to(device), own, scaled, weights, folds, work, plan.seed).networks

        values = _pooled(scaled, networks, folds.where(weights > 0, POOLING_MEMBERS))
        is_seen = weights.numpy() > 0
        scaler = NumberScaler.fit(values[:, is_seen])
        trained_rows = np.stack([draft.hashes, folds.numpy()])[:, is_seen]
        pooling = cls(networks, scalers, scaler, _places(features), trained_rows)
        return pooling, replace(draft, rows=pooling._filled(rows, values))

    def apply(self, rows: Rows, batch: Batch) -> Rows:
        pairs = zip(self._scaled(batch.cells.children), self.networks, strict=True)
        parts = [children.pooled_by(network).mean(0) for children, network in pairs]
        return self._filled(rows, torch.cat(parts, 1).double().numpy().T)

    def refit(self, draft: Draft) -> tuple["Pooling", Draft]:
        """It trains no further. A row that it has learnt from is still pooled by the member that did not."""
        hashes, members = self.trained_rows
        answering = np.append(members, POOLING_MEMBERS)[pd.Index(hashes).get_indexer(draft.hashes)]
        values = _pooled(self._scaled(draft.cells.children), self.networks, torch.from_numpy(answering))
        return self, replace(draft, rows=self._filled(draft.rows, values))

    def _scaled(self, children: list[Children]) -> list[_Scaled]:
        device = next(self.networks.parameters()).device
        return [_Scaled.of(*pair, device) for pair in zip(children, self.child_scalers, strict=True)]

    def _filled(self, rows: Rows, values: np.ndarray) -> Rows:
        numbers = torch.from_numpy(self.scaler.transform(values))
        return replace(rows, numbers=rows.numbers.index_copy(1, torch.from_numpy(self.places), numbers))

    @classmethod
    def of_state(cls, state: State, features: FeatureEncoder) -> "Pooling":
        with drawing_from(torch.Generator()):
            networks = _networks(features, attends=any(".between." in name for name in state["networks"]))
        networks.load_state_dict(restore_weights(state["networks"], networks))
        return restore_fields(cls, state, networks=networks)


def _pooled(children: list[_Scaled], networks: nn.ModuleList, answering: Tensor) -> np.ndarray:
    """Each row's numbers, (numbers, rows), from its `answering` member. One past the last is their mean."""
    pooled = torch.cat([each.pooled_by(network) for each, network in zip(children, networks, strict=True)], 2)
    with_mean = torch.cat([pooled, pooled.mean(0, keepdim=True)])
    return with_mean[answering, torch.arange(len(answering))].double().numpy().T


def _columns(features: FeatureEncoder) -> dict[int, Sets]:
    return {j: column for j, column in features.of_kind(Sets).items() if column.n_pooled}


def _networks(features: FeatureEncoder, attends: bool) -> nn.ModuleList:
    shapes = ((c.n_child_numbers, c.level_counts, c.n_pooled) for c in _columns(features).values())
    return nn.ModuleList(SetNetwork(POOLING_MEMBERS, *shape, attends) for shape in shapes)


def _places(features: FeatureEncoder) -> np.ndarray:
    """They are the last numbers of their columns."""
    sources, columns = features.sources.numbers, _columns(features)
    return np.concatenate([np.flatnonzero(sources == j)[-c.n_pooled :] for j, c in columns.items()])


class _Learner(nn.Module):
    """The networks, and the head that predicts the label from their numbers and the parent's own columns."""

    def __init__(self, networks: nn.ModuleList, n_pooled: int, n_own_numbers: int, schema: Schema) -> None:
        super().__init__()
        self.networks, self.schema = networks, schema
        self.own = FieldEmbedding(1, n_own_numbers, schema.level_counts)
        self.head = mlp(1, CHILD_WIDTH + n_pooled, 2 * CHILD_WIDTH, schema.n_outputs, gain=0.1)

    def forward(self, rows: Rows, batches: Iterator[tuple[Tensor, ...]]) -> Tensor:
        """(members, rows): the loss. The first pooled numbers add straight to the outputs."""
        pooled = [network(*batch) for network, batch in zip(self.networks, batches, strict=True)]
        own = self.own(rows.numbers, rows.levels).expand(POOLING_MEMBERS, -1, -1)
        outputs = self.head(torch.cat([own, *pooled], -1))
        for each in pooled:
            outputs = outputs + F.pad(each, (0, outputs.shape[-1] - each.shape[-1]))
        outputs = outputs if rows.offsets is None else outputs + rows.offsets
        return self.schema.target.losses(outputs, rows.labels)


def _train(
    learner: _Learner,
    rows: Rows,
    children: list[_Scaled],
    weights: Tensor,
    folds: Tensor,
    work: Work,
    seed: int,
) -> _Learner:
    """Returns a running average of the weights, from its best time on the rows that no member trains on."""
    rng, n_steps = np.random.default_rng(seed), work.steps
    visible = weights.nonzero()[:, 0]
    trained, checked = visible[folds[visible] < POOLING_MEMBERS], visible[folds[visible] == POOLING_MEMBERS]
    checked = checked[:: len(checked) // ENOUGH_ANSWERS + 1]
    weights = weights * (folds != torch.arange(POOLING_MEMBERS)[:, None])

    def loss(model: _Learner, parents: Tensor, offset: float = 0.5) -> Tensor:
        losses = model(rows[parents], (each.batch(parents, SHOWN_CHILDREN, offset) for each in children))
        shares = weights[:, parents].to(losses)
        return (losses * shares).sum() / shares.sum().clamp(min=1e-20)

    average, best, scores = copy.deepcopy(learner), learner, [math.inf]
    optimiser = torch.optim.AdamW(learner.parameters(), weight_decay=0.05, betas=(0.9, 0.99), fused=True)
    for step in progress(range(1, n_steps + 1), "Learning to pool"):
        optimiser.param_groups[0]["lr"] = POOLING_RATE * min(step / 10, 1, 2 - 2 * (step - 1) / n_steps)
        optimiser.zero_grad()
        parents = trained[rng.choice(len(trained), min(POOLING_BATCH, len(trained)), replace=False)]
        loss(learner, parents, rng.random()).backward()
        nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
        optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(list(average.parameters()), list(learner.parameters()), 6 / (step + 5))
            is_last = step == n_steps or work.is_late
            if len(checked) and (step % 25 == 0 or is_last):
                scores.append(loss(average, checked).item())
                best = copy.deepcopy(average) if scores[-1] == min(scores) else best
        if is_last or min(scores[-3:]) > min(scores):  # three checks in a row have brought no gain
            break
    return best.requires_grad_(False)
