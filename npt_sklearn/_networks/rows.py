"""The tensors that pass between the training loop, prediction and a network."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._frozen import NEW_ID
from .._hardware import moved_tensors
from .._saved import saved
from .._targets.target import Target

BLOCK_CELLS = 2**19  # cells that are encoded at once


@dataclass(frozen=True)
class Schema:
    """The shape of an encoded table."""

    n_numbers: int
    level_counts: tuple[int, ...]  # of each categorical column
    target: Target
    n_target_encodings: int = 0
    constraints: tuple[tuple[int, int], ...] = ()  # each monotone number's position, and its direction
    mean_value: tuple[float, ...] = ()  # of the labels, in a table with offsets
    has_baseline: bool = False  # whether labels are distances from a forecast
    is_cross_fitted: bool = False  # whether some features are made of other rows' labels

    @property
    def n_outputs(self) -> int:
        """It is 0 for a table without labels."""
        return self.target.n_outputs

    @property
    def n_columns(self) -> int:
        return self.n_numbers + len(self.level_counts)

    @property
    def rows_per_block(self) -> int:
        return max(BLOCK_CELLS // max(self.n_columns, 32), 1)

    def values(self, rows: "Rows") -> Tensor:
        """What other rows read of these rows' labels, without their offsets."""
        if rows.offsets is None:
            return self.target.values(rows.labels)
        return self.target.values_without(rows.labels, rows.offsets, rows.offsets.new_tensor(self.mean_value))

    def weights(self, rows: "Rows", weights: Tensor) -> Tensor:
        """How much each of those values counts. A rate counts by its exposure."""
        return weights if rows.offsets is None else weights * self.target.precision(rows.offsets)

    def blank_constrained(self, rows: "Rows") -> "Rows":
        """With 0 for the monotone numbers, which nothing but their own effect may depend on."""
        if not self.constraints:
            return rows
        positions = rows.levels.new_tensor([position for position, _ in self.constraints])
        return replace(rows, numbers=rows.numbers.index_fill(-2, positions, 0))


@saved
@dataclass(frozen=True)
class Rows:
    """Encoded rows. A hidden cell looks exactly like a missing one.

    Indexing with a `(members, rows)` tensor gives each member rows of its own, on one more leading axis.
    A field's metadata says how it is masked and digested, so that no other code lists the fields.
    """

    # (rows, numeric columns, 3): z-score, robust value and rank
    numbers: Tensor = field(metadata={"hidden": torch.nan})
    # (rows, categorical columns): codes from 1
    levels: Tensor = field(metadata={"hidden": 0})
    # (rows, labels): the truth, as the target encodes it; NaN if hidden
    labels: Tensor = field(metadata={"digested": False})
    # (rows, ID columns). This and the next are only in a table with IDs or text
    ids: Tensor | None = field(default=None, metadata={"hidden": NEW_ID, "hashes": True})
    # (rows, text columns, width): a linear model's prediction of the label from each text
    text_scores: Tensor | None = field(default=None, metadata={"hidden": 0})
    # (rows, outputs): the scores that its offset adds
    offsets: Tensor | None = field(default=None, metadata={"hidden": 0})
    # (rows, 2): in a table of series, the row's period, and the latest one whose labels it may read
    dates: Tensor | None = field(default=None, metadata={"hidden": 0})
    # (rows, targets, terms), always in float64: the forecast that its labels are measured from
    baseline: Tensor | None = None

    def __len__(self) -> int:
        return self.levels.shape[-2]

    def __getitem__(self, index: Any) -> "Rows":
        return self.map(lambda tensor: tensor[index])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Rows":
        return type(self)(**{name: change(tensor) for name, tensor in self.tensors.items()})

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}

    def to(self, device: torch.device, dtype: torch.dtype) -> "Rows":
        if self.numbers.device == device and self.numbers.dtype == dtype:
            return self
        exact = {} if self.baseline is None else {"baseline": self.baseline.to(device)}
        return type(self)(**moved_tensors(self, device, dtype) | exact)

    @staticmethod
    def join(parts: list["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        joined = {name: torch.cat([part.tensors[name] for part in parts]) for name in parts[0].tensors}
        return type(parts[0])(**joined)

    def split(self, size: int) -> list["Rows"]:
        if self.levels.shape[-2] <= size:  # `len` would fix the number of rows in a trace
            return [self]
        members = (slice(None),) * (self.levels.ndim - 2)
        return [self[(*members, slice(start, start + size))] for start in range(0, len(self), size)]

    def without_labels(self) -> "Rows":
        return replace(self, labels=torch.full_like(self.labels, torch.nan))

    def without_extras(self) -> "Rows":
        """Only the fields that every table has."""
        return Rows(self.numbers, self.levels, self.labels)

    def working(self, **worked_out: Tensor) -> "WorkingRows":
        """These rows, with more fields of `WorkingRows`."""
        kind = type(self) if isinstance(self, WorkingRows) else WorkingRows
        return kind(**self.tensors | worked_out)

    def stored(self) -> "Rows":
        """These rows, without the fields of `WorkingRows`."""
        return Rows(**{each.name: getattr(self, each.name) for each in fields(Rows)})

    def hide(self, masks: Mapping[str, Tensor]) -> "Rows":
        """For each field that is named, hide the cells that its mask (rows, columns) marks."""
        hidden = {}
        for name, mask in masks.items():
            tensor = getattr(self, name)
            mask = mask if mask.ndim == tensor.ndim else mask[..., None]
            hidden[name] = tensor.masked_fill(mask, _METADATA[name]["hidden"])
        return replace(self, **hidden)

    def with_cells_of(self, other: "Rows", masks: Mapping[str, Tensor]) -> "Rows":
        """As `hide`, but the marked cells become those of the `other` rows."""
        mixed = {}
        for name, mask in masks.items():
            own = getattr(self, name)
            mixed[name] = getattr(other, name).where(mask if mask.ndim == own.ndim else mask[..., None], own)
        return replace(self, **mixed)

    def mean(self, shares: Tensor) -> "Rows":
        """One row. A code is kept only where all rows have the same, and is hidden elsewhere."""
        means = {}
        for name, tensor in self.tensors.items():
            if tensor.is_floating_point():
                total = shares @ tensor.nan_to_num().double().flatten(1)
                filled = shares @ (~tensor.isnan()).double().flatten(1)
                means[name] = (total / filled).view(1, *tensor.shape[1:]).to(tensor.dtype)
            else:
                means[name] = tensor[:1].where((tensor == tensor[0]).all(0), _METADATA[name]["hidden"])
        return Rows(**means)

    def by_field(self, cells: Tensor) -> dict[str, Tensor]:
        """A mask that is laid out as `observed`, cut into the masks that `hide` takes."""
        numeric, categorical = cells.split([self.numbers.shape[-2], self.levels.shape[-1]], -1)
        return {"numbers": numeric, "levels": categorical}

    @property
    def observed(self) -> Tensor:
        """(rows, columns), numeric columns first: True where a feature cell shows a value."""
        return torch.cat([~self.numbers[..., 0].isnan(), self.levels > 0], -1)

    @property
    def fingerprints(self) -> Tensor:
        """(rows,): an integer that is equal for rows whose cells look the same to the network."""
        bits = self.numbers[..., 0].nan_to_num(torch.inf).float().view(torch.int32)
        cells = torch.cat([bits.long(), self.levels], -1)
        return (cells * torch.full_like(cells, 1_000_000_007).cumprod(-1)).sum(-1)  # overflow wraps around

    def digests(self) -> list[bytes]:
        """A hash of all of each row's features. Rows are sorted by it, so its bytes are frozen."""
        parts = []
        for name, tensor in self.tensors.items():
            if _METADATA[name].get("hashes"):  # bit for bit, since a float cannot hold one
                parts.append(tensor.flatten().view(torch.float32).view(len(self), 2 * tensor.shape[1]))
            elif _METADATA[name].get("digested", True):  # with one bit pattern for NaN, and one for zero
                parts.append(tensor.flatten(1).float().nan_to_num(torch.inf) + 0.0)
        return [hashlib.blake2b(row, digest_size=16).digest() for row in torch.cat(parts, 1).numpy()]

    @property
    def labelled(self) -> Tensor:
        """(rows,): True where the label shows."""
        return (~self.labels.isnan()).any(-1)

    @property
    def lacks_label(self) -> Tensor:
        """(rows,): True where the label is hidden. In a table that has no labels, no row lacks one."""
        return self.labels.isnan().any(-1)


@dataclass(frozen=True)
class WorkingRows(Rows):
    """Rows with what has been worked out for them in one context. They are never saved."""

    # (rows, target encodings): statistics of the labels of the rows that share its IDs and words
    target_encodings: Tensor | None = field(default=None, metadata={"digested": False})
    # (rows, members, width): the result of `Network.describe`
    states: Tensor | None = field(default=None, metadata={"digested": False})
    # (rows, members × width): the result of `Network.locate`
    keys: Tensor | None = field(default=None, metadata={"digested": False})


_METADATA = defaultdict(dict, {each.name: dict(each.metadata) for each in fields(WorkingRows)})


def normal_numbers(z: Tensor) -> Tensor:
    """These z-scores, with the robust value and the rank that each would have in a normal column."""
    robust = z / 1.349
    # In older versions of ONNX Runtime, the error function of a gap is a number.
    rank = (0.5 * (z / math.sqrt(2)).erf()).masked_fill(z.isnan(), math.nan)
    return torch.stack([z, robust * (1 + (robust / 3) ** 2).rsqrt(), rank], -1)


class NetworkInput(NamedTuple):
    """The rows of one training step, of which some are the context and the others read it."""

    rows: Rows
    bias: Tensor  # (members, rows): the log of a row's weight in the context; -inf for a row outside it
    groups: Tensor  # (rows,): a row must read no label from its own group, to which it belongs itself
    peers: Tensor  # positions of the rows that play the test batch
    dropout_scale: float = 1.0  # multiplies the rates of dropout


class Output(NamedTuple):
    scores: Tensor  # (members, rows, outputs), before the link
    state: Tensor  # (members, rows, ...): what the network's other heads read
    keys: Tensor  # (members, rows, width): where the rows lie, for a network that attends by distance
    effects: Tensor  # (members, rows, outputs): the part of `scores` that monotone columns add. Empty if none
