"""The one interface behind which both architectures stand."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._frozen import KNOTS
from .._saved import saved
from .._threads import in_threads
from ..nn._layers import Linear
from .cells import LevelIndex
from .rows import NetworkInput, Output, Rows, Schema

Context = Any  # what a network keeps of its context rows; only the network looks inside


@saved
@dataclass(frozen=True)
class Constants:
    """Settings that are no parameters. Each model stores its own, so a change here alters only new fits."""

    solved_rows: int = 4_096  # the largest region that the read-out solves, whatever `max_context` is
    peer_group: int = 128  # test rows see each other in groups of this size
    peer_gain: float = 0.1  # scales that term down, so that it stays near 0 unless it helps
    scale_rate: float = 6.0  # column scales learn this much faster: soft feature selection, as in RealMLP
    logit_limit: float = 30.0  # keeps exp finite without a pass that finds each column's largest logit
    region_overlap: int = 2  # a region has room for this many times its own rows
    kmeans_rows: int = 16_384
    kmeans_steps: int = 8

    # Only models of earlier formats have other values of these. See `_format/upgrade.py`.
    read_out_rows: int = 0  # in format 2, the near rows that each prediction solves over
    min_row_width: int = 64
    hidden_ratio: int = 1  # a feed-forward layer's hidden width over the row's
    layer_norm: bool = False  # Muon bounds each update, and the norm would cost a fifth of a step
    scaled_heads: bool = True  # whether the column scales also reach the attention between attributes
    has_peers: bool = False  # whether "compact" has the term of `PeerAttention`, as "paper" always does
    district_size: int = 64  # in regions. A larger table is first cut into districts; with 0, never
    draws_in_full_cells: bool = True  # see `_regions_around` in `_model/regions.py`

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is not type(getattr(Constants, name)) or not 0 <= value <= 2**16:
                raise ValueError(f"{name} cannot be {value!r}.")


@dataclass(frozen=True)
class Size:
    members: int
    embedding_dim: int
    n_layers: int
    n_heads: int
    dropout: float
    n_inducing: int | None
    constants: Constants

    @property
    def block_options(self) -> dict[str, Any]:
        """For the attention blocks of the paper's network."""
        return {"norm": "pre", "dropout": self.dropout, "_members": self.members}


class Network(nn.Module, ABC):
    """An ensemble of NPTs. Every parameter has a leading members axis, and members never interact."""

    #: Whether a row can be scored while it shows its label to the others, or only when that is withheld.
    scores_context: ClassVar[bool]
    #: Whether rows attend by distance in the space of `embed`, so that the near rows are those that count.
    attends_locally: ClassVar[bool]
    label_head: Linear

    def __init__(self, schema: Schema, size: Size, state_width: int) -> None:
        super().__init__()
        self.schema, self.size = schema, size
        self.level_index = LevelIndex(schema.level_counts, size.constants.logit_limit)
        n_targets = schema.target.n_distributions
        self.quantile_head = Linear(size.members, state_width, n_targets * len(KNOTS), gain=0.0)
        if schema.has_baseline:  # A distance from it has a deviation of about 1, and the knots start so.
            nn.init.constant_(self.quantile_head.bias.view(size.members, -1, len(KNOTS))[..., 1:], 1.5)

    def adapt_to(self, rows: Rows) -> None:
        """Before the first training, set what depends on the table's values."""

    @abstractmethod
    def forward(self, batch: NetworkInput) -> Output:
        """One training pass, in which the batch brings its own context."""

    @abstractmethod
    def encode_context(self, rows: Rows, bias: Tensor) -> Context:
        """All that later rows need to know of these. `bias` is as in `NetworkInput`."""

    @abstractmethod
    def predict(self, rows: Rows, context: Context, transductive: bool = False) -> Output:
        """Predict rows without labels, which see each other in consecutive groups if `transductive`."""

    @property
    def needs_only_keys(self) -> bool:
        """Whether `encode_context` can do with the rows' labels and the result of `locate`."""
        return False

    def context_keys(self, context: Context) -> Tensor:
        """(members, context rows, width): as `Output.keys`. Only for a network that `attends_locally`."""
        raise NotImplementedError

    def for_read_out(self, rows: Rows, members: list[int] | slice = slice(None)) -> Rows:
        """The rows with values for labels, and without their monotone columns and those columns' effect."""
        return replace(rows, labels=self.schema.values(rows))

    @abstractmethod
    def attention(self, rows: Rows, context: Context) -> Tensor:
        """(members, rows, context rows): logits of how much each row attends to each context row."""

    @abstractmethod
    def embed(self, rows: Rows) -> Tensor:
        """(members, rows, width): vectors that depend on each row's features alone."""

    def describe(self, rows: Rows) -> Tensor:
        """As `embed`, before it is narrowed to keys. Only for a network that `attends_locally`."""
        raise NotImplementedError

    @abstractmethod
    def cells_of(self, rows: Rows) -> Tensor:
        """The cells' vectors, of shape (members, columns, width, rows)."""

    @abstractmethod
    def restore(self, output: Output) -> tuple[Tensor, Tensor]:
        """The features: z-scores (members, numbers, rows) and log probabilities (members, levels, rows)."""

    @abstractmethod
    def floats_per_row(self) -> int:
        """Roughly how many numbers a training step holds in memory for each row of its batch."""

    @abstractmethod
    def floats_per_context_row(self) -> int:
        """Roughly how many numbers `encode_context` keeps for each row."""

    @abstractmethod
    def floats_to_encode(self, n_rows: int) -> int:
        """Roughly how many numbers `encode_context` needs while it works."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def dtype(self) -> torch.dtype:
        """Of the weights. Under mixed precision, activations have a lower one."""
        return next(self.parameters()).dtype

    @property
    def has_quantiles(self) -> bool:
        return self.quantile_head.weight.numel() > 0

    def quantiles(self, output: Output, answers: Tensor | None = None) -> Tensor:
        """(members, rows, targets, knots), rising along the last axis, around `answers` or its own."""
        raw = self.quantile_head(F.layer_norm(output.state, output.state.shape[-1:])).to(self.dtype)
        shift, gaps = raw.unflatten(-1, (-1, len(KNOTS))).split([1, len(KNOTS) - 1], -1)
        edges = F.pad(F.softplus(gaps - 1.5).cumsum(-1), (1, 0))
        middle = len(KNOTS) // 2
        target = self.schema.target
        point = target.answers(output.scores.detach()) if answers is None else answers
        offsets = 0.1 * shift + edges - edges[..., middle : middle + 1]
        return point[..., None] + offsets * target.spread(point[..., None])

    @torch.no_grad()
    def answer_only(self, scores: Tensor) -> None:
        """Give every row these scores."""
        self.label_head.weight.zero_()
        self.label_head.bias.copy_(scores)

    @torch.no_grad()
    def locate(self, rows: Rows, chunk_size: int | None = None) -> Tensor:
        """(rows, members × width): `embed` for any number of rows, with the members side by side."""
        if self.training:
            self.eval()
        chunks = rows.split(chunk_size or self.chunk_size())
        return torch.cat(in_threads(lambda chunk: side_by_side(self.embed(chunk)), chunks)).to(self.dtype)

    def chunk_size(self) -> int:
        """How many rows to pass at once outside training: on a CPU, few enough to stay near its caches."""
        floats, rows = (2**28, 4096) if self.device.type == "cuda" else (2**24, 1024)
        return min(max(floats // self.floats_per_row(), 64), rows)

    def attending_rows(self, n_context: int) -> int:
        """How many rows may attend over a context at once. On a GPU, float64 holds all their scores."""
        is_unfused = self.device.type == "cuda" and self.dtype == torch.float64
        return min(max(2**26 // (self.size.members * n_context), 1), 1024) if is_unfused else 1024

    def pieces(self, n_rows: int, count: int) -> list[slice]:
        """Up to `count` stretches of a batch, whose rows do not read each other in training."""
        return [slice(None)]

    def floats_to_attend(self, batch_size: int) -> int:
        """Roughly how many numbers the masks of a training step take."""
        return 3 * self.size.members * batch_size**2


def side_by_side(of_members: Tensor) -> Tensor:
    """(members, rows, width) -> (rows, members × width)."""
    return of_members.transpose(0, 1).flatten(1)
