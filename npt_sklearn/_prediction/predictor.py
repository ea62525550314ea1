"""Predicting rows against a stored context, a chunk at a time."""

import copy
import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._hardware import Hardware
from .._networks.network import Context, Network
from .._networks.rows import Output, Rows, Schema
from .._progress import progress
from .._settings import Settings
from .matching import Matches
from .memory import regions_kept
from .read_out import Candidates, ReadOut, Solution, solve
from .regions import Partition, random_region
from .table import StoredTable

BLOCK_CELLS = 2**19  # cells that are encoded at once


def rows_per_block(schema: Schema) -> int:
    return max(BLOCK_CELLS // max(schema.n_columns, 32), 1)


class Region(NamedTuple):
    rows: Tensor  # which of the stored rows it holds
    context: Context
    candidates: Candidates | None  # for the read-out, if it has a share


class LazyRows(NamedTuple):
    """Rows that are encoded only when they are asked for, which keeps memory flat."""

    n_rows: int
    take: Callable[[np.ndarray], Rows]

    @classmethod
    def of(cls, rows: Rows) -> "LazyRows":
        return cls(len(rows), rows.__getitem__ if len(rows) > 1 else lambda _: rows)


#: From a chunk of rows, its region and its positions in the source, to a tensor with an entry for each row.
Head = Callable[[Rows, Region, np.ndarray], Tensor]


class Predictor:
    """A network on its device, with the keys and values of its context. Threads can share it."""

    def __init__(
        self,
        network: Network,
        table: StoredTable,
        matches: Matches | None,
        settings: Settings,
        read_out: ReadOut,
        hardware: Hardware,
    ) -> None:
        self.hardware, self.read_out, self.table = hardware, read_out, table
        self.network = copy.deepcopy(network).to(hardware.device, hardware.dtype).eval()
        self.matches = matches and matches.to(hardware.device, hardware.dtype)
        self.region_rows: list[Tensor] = []
        self._shows_labels, self._room = settings.p_target < 1, regions_kept(network, settings)
        self._regions: dict[int, Region] = {}
        self._lock = threading.Lock()
        useful = table.informative
        if useful.sum() <= settings.max_context or not network.attends_locally:
            self.region_rows.append(random_region(useful, settings.max_context, settings.seed))
            self.partition = Partition()
        else:
            with self.running():
                self.partition = Partition.of(
                    useful.nonzero()[:, 0], self._locate, settings, self.region_rows
                )

    @contextmanager
    def running(self) -> Iterator[None]:
        with torch.inference_mode(), self.hardware.autocast():
            yield

    def place(self, rows: Rows) -> Rows:
        return rows.to(self.hardware.device, self.hardware.dtype)

    def region(self, number: int) -> Region:
        """Encoded on first use, and kept if there is room."""
        with self._lock:
            if number not in self._regions and len(self._regions) < self._room:
                self._regions[number] = self._encode_region(self.region_rows[number])
        return self._regions.get(number) or self._encode_region(self.region_rows[number])

    def warm_up(self) -> None:
        with self.running():
            for number in progress(range(min(len(self.region_rows), self._room)), "Encoding the context"):
                self.region(number)

    def predict(self, rows: Rows, region: Region, transductive: bool) -> tuple[Output, Tensor]:
        """The members' output, and the model's answer: (rows, outputs), probabilities or scaled targets."""
        output = self.network.predict(self.with_readings(rows), region.context, transductive)
        own = solved = self.network.average(output.labels)
        if region.candidates is not None:
            solved = self.solve(output.keys, region.candidates).answers(region.candidates, own)[0]
        return output, self.read_out.blend(own, solved, self.network.schema)

    def with_readings(self, rows: Rows) -> Rows:
        if self.matches is None:
            return rows
        return replace(rows, readings=self.matches.plan.standardise(self.matches.read(rows)))

    def solve(self, keys: Tensor, candidates: Candidates, barred: Tensor | None = None) -> Solution:
        return solve(
            candidates, keys, self.network.size.constants.read_out_rows, [self.read_out.ridge], barred
        )

    def apply(self, head: Head, source: LazyRows, *, distinct: bool = True) -> np.ndarray:
        """`head` of each row. A chunk holds whole groups of peers, if the network has any, formed by content.

        So neither the order of the rows, nor their repeats, nor the size of a chunk changes any answer.
        """
        with self.running():
            first = inverse = np.arange(source.n_rows)
            digests, regions, source = self.digest_and_place(source)
            if distinct and source.n_rows > 1:
                _, first, inverse = np.unique(digests, return_index=True, return_inverse=True)
            answers = None
            for slots, region in progress(self._chunks(regions[first]), "Predicting"):
                answer = self._answer(head, source, first[slots], region)
                answers = np.empty((len(first), *answer.shape[1:])) if answers is None else answers
                answers[slots] = answer
        assert answers is not None
        if not np.isfinite(answers).all():
            raise ValueError("The network overflowed on these rows. Set precision='float64'.")
        return answers[inverse]

    def digest_and_place(self, source: LazyRows) -> tuple[np.ndarray, np.ndarray, LazyRows]:
        """A digest of each row's content, and its region. Rows that fit one block keep their states."""
        digests, regions = np.empty(source.n_rows, dtype="S16"), np.zeros(source.n_rows, dtype=np.int32)
        for index in progress(self._blocks(source.n_rows), "Reading rows"):
            rows = source.take(index)
            if source.n_rows > 1:
                digests[index] = [hashlib.blake2b(row, digest_size=16).digest() for row in _content(rows)]
            if self.partition.centres is not None:
                rows = self.place(rows)
                states = [self.network.describe(chunk) for chunk in rows.split(self.network.chunk_size())]
                rows = replace(rows, states=torch.cat(states, 1).transpose(0, 1))
                regions[index] = self.partition.place(self.network.locate(rows).cpu())
        return digests, regions, LazyRows.of(rows) if len(rows) == source.n_rows else source

    def _chunks(self, regions: np.ndarray) -> Iterator[tuple[np.ndarray, Region]]:
        group = self.network.size.constants.peer_group
        size, order = max(self.network.chunk_size() // group, 1) * group, np.argsort(regions, kind="stable")
        for slots in (
            np.split(order, np.flatnonzero(np.diff(regions[order])) + 1) if len(order) > 1 else [order]
        ):
            region = self.region(int(regions[slots[0]]))
            yield from ((slots[start : start + size], region) for start in range(0, len(slots), size))

    def _answer(self, head: Head, source: LazyRows, index: np.ndarray, region: Region) -> np.ndarray:
        try:
            return head(self.place(source.take(index)), region, index).double().cpu().numpy()
        except torch.OutOfMemoryError:
            group = self.network.size.constants.peer_group
            if len(index) <= group:
                raise
        halves = np.split(index, [max(len(index) // (2 * group), 1) * group])
        return np.concatenate([self._answer(head, source, half, region) for half in halves])

    def _encode_region(self, index: Tensor) -> Region:
        rows = self.place(self.table.rows[index])
        rows, weights = (
            rows if self._shows_labels else rows.without_labels(),
            self.table.weights[index].to(rows.labels),
        )
        context = self.network.encode_context(rows, weights.log().expand(self.network.size.members, -1))
        if not self.read_out.share:
            return Region(index, context, None)
        keys = self.network.context_keys(context)
        return Region(index, context, Candidates.of(keys, rows, weights, self.network.schema))

    def _locate(self, stored: Tensor) -> Iterator[Tensor]:
        for index in progress(self._blocks(len(stored)), "Dividing the context"):
            yield self.network.locate(self.place(self.table.rows[stored[index]])).cpu()

    def _blocks(self, n_rows: int) -> list[np.ndarray]:
        size = rows_per_block(self.network.schema)
        return [np.arange(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def _content(rows: Rows) -> np.ndarray:
    """(rows, values), with one spelling for every gap, and for zero."""
    parts = [rows.numbers.flatten(1).nan_to_num(torch.inf) + 0.0, rows.levels.float()]
    if rows.ids is not None:
        parts.append(rows.ids.flatten().view(torch.float32).view(len(rows), 2 * rows.ids.shape[1]))
    parts += [field.flatten(1).float() for field in (rows.text_scores, rows.left_out) if field is not None]
    return torch.cat(parts, 1).numpy()
