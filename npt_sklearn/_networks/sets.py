"""From a parent's children to a few numbers, by Deep Sets and the Set Transformer's blocks.

Children stand in one flat table, so that time and memory follow their total number. Only the attention
between them needs padding, and for that the sets are sorted into classes of similar size.
"""

import itertools
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._frozen import CHILD_RAMPS, CHILD_WIDTH
from ..nn._blocks import ISAB
from ..nn._layers import Linear, normal


class FieldEmbedding(nn.Module):
    """A linear map of a row's numbers, which its levels scale and shift: a level may set a number's unit."""

    firsts: Tensor

    def __init__(self, members: int, n_numbers: int, level_counts: Sequence[int]) -> None:
        super().__init__()
        slots = list(itertools.accumulate((count + 1 for count in level_counts), initial=0))
        self.register_buffer("firsts", torch.tensor(slots[:-1], dtype=torch.long), persistent=False)
        self.of_numbers = Linear(members, n_numbers * (CHILD_RAMPS + 3), CHILD_WIDTH, gain=1.0)
        self.of_levels = nn.Parameter(normal(members, slots[-1], 2 * CHILD_WIDTH, std=0.1))

    def forward(self, numbers: Tensor, levels: Tensor) -> Tensor:
        """As in `Rows` -> (members, rows, width)."""
        z, value, rank = numbers.split(1, -1)
        middles = torch.arange(CHILD_RAMPS, device=z.device) - (CHILD_RAMPS - 1) / 2
        ramps = (CHILD_RAMPS * rank - middles).clamp(-0.5, 0.5)
        basis = torch.cat([z.clamp(-10, 10) / 2, value / 2, z.isnan(), ramps], -1).nan_to_num().flatten(1)
        h = self.of_numbers(basis.expand(len(self.of_levels), -1, -1))
        if not levels.shape[1]:
            return h
        of_each = (_look_up(self.of_levels, slots) for slots in (levels + self.firsts).T)
        scale, shift = sum(of_each, start=next(of_each)).chunk(2, -1)
        return torch.addcmul(shift, h, 1 + scale)


def _look_up(vectors: Tensor, index: Tensor) -> Tensor:
    """`vectors[:, index]`. This and `_sum_by` flatten the members: torch is fast only on the first axis."""
    members, length, width = vectors.shape
    found = vectors.view(-1, width).index_select(0, _for_members(index, length, members))
    return found.view(members, -1, width)


def _sum_by(values: Tensor, index: Tensor, length: int) -> Tensor:
    members, _, width = values.shape
    sums = values.new_zeros(members * length, width)
    sums = sums.index_add(0, _for_members(index, length, members), values.flatten(0, 1))
    return sums.view(members, -1, width)


def _for_members(index: Tensor, length: int, members: int) -> Tensor:
    return (index + length * torch.arange(members, device=index.device)[:, None]).flatten()


def mlp(members: int, n_in: int, n_hidden: int, n_out: int, gain: float) -> nn.Module:
    up = Linear(members, n_in, n_hidden, gain=2.0)
    return nn.Sequential(up, nn.SiLU(), Linear(members, n_hidden, n_out, gain))


class SetNetwork(nn.Module):
    """Each child passes through an MLP and, with `attends`, reads its siblings. Then the set is pooled."""

    sizes: Tensor  # (2,): the usual number of children, and the most that a sum counts

    def __init__(
        self, members: int, n_numbers: int, level_counts: Sequence[int], n_out: int, attends: bool
    ) -> None:
        super().__init__()
        width, pooled_width = CHILD_WIDTH, 3 * CHILD_WIDTH + 1
        self.register_buffer("sizes", torch.ones(2))
        self.fields = FieldEmbedding(members, n_numbers, level_counts)
        self.of_child = Linear(members, width, width, gain=2.0)
        self.between = ISAB(width, 2, 8, norm="pre", _members=members) if attends else None
        self.seeds = Linear(members, width, 4, gain=1.0)
        self.linear_head = Linear(members, pooled_width, n_out, gain=0.1)
        self.of_set = mlp(members, pooled_width, 2 * width, n_out, gain=0.1)

    def forward(self, numbers: Tensor, levels: Tensor, shown: Tensor, counts: Tensor) -> Tensor:
        """(members, parents, outputs). Each parent has `counts` children, of which `shown` are given."""
        h = F.silu(self.fields(numbers, levels))
        h = F.silu(self.of_child(self._among_siblings(h, shown) if self.between else h))
        parents = torch.repeat_interleave(shown).to(h.device)
        mean = _sum_by(h, parents, len(shown)) / shown.to(h).clamp(min=1)[:, None]
        size = (counts.minimum(self.sizes[1]) / self.sizes[0])[:, None].expand(len(h), -1, -1)
        pooled = [mean, mean * size, self._attended(h, parents, len(shown)), F.softplus(size).log()]
        return self.linear_head(joined := torch.cat(pooled, -1)) + self.of_set(joined)

    def _attended(self, h: Tensor, parents: Tensor, n_parents: int) -> Tensor:
        """PMA, in which each head has a seed and takes a slice of `h`, unprojected, as its values.

        It is written out because the block needs padded sets, and took over half of a step.
        """
        weights = (10 * (self.seeds(h) / 10).tanh()).exp()  # bounded, so no set's largest logit is needed
        heads = h.unflatten(2, (weights.shape[2], -1))
        sums = _sum_by((heads * weights[..., None]).flatten(2), parents, n_parents)
        totals = _sum_by(weights, parents, n_parents).clamp(min=1e-9)
        return (sums.unflatten(2, heads.shape[2:]) / totals[..., None]).flatten(2)

    def _among_siblings(self, h: Tensor, sizes: Tensor) -> Tensor:
        assert self.between
        for index, padding in _size_classes(sizes):
            index, padding = index.to(h.device), padding.to(h.device)
            sets = self.between(h[:, index].flatten(0, 1), padding.repeat(len(h), 1))
            h = h.index_add(1, index[~padding], sets.unflatten(0, (len(h), -1))[:, ~padding])
        return h


def _size_classes(sizes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each class: the positions of its parents' children, (parents, size); and which are filler."""
    starts, classes = sizes.cumsum(0) - sizes, (sizes.log2() / 2).ceil()  # up to 1, 4, 16 and so on
    for size_class in classes[sizes > 0].unique():
        parents = (classes == size_class).nonzero()[:, 0]
        places, own = torch.arange(int(sizes[parents].max())), sizes[parents, None]
        yield starts[parents, None] + places % own, places >= own
