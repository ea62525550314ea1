"""Runs a network over any number of rows: each in its own region of the context, a chunk at a time."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._hardware import Hardware
from .._networks.network import Context, Network
from .._networks.rows import Output, Rows
from .._progress import progress
from .._settings import Settings
from .._table.derived.target_encoding import TargetStatistics
from .._table.stored import StoredTable
from .._threads import in_threads
from .memory import regions_kept
from .read_out import ReadOut
from .regions import Regions, by_region


class Region(NamedTuple):
    """One region, encoded."""

    rows: Tensor  # which of the stored rows it holds
    context: Context
    solved: Any  # what the read-out keeps of it


class LazyRows(NamedTuple):
    """Rows that are encoded only when they are asked for, which keeps memory flat."""

    n_rows: int
    take: Callable[[np.ndarray], Rows]

    @classmethod
    def of(cls, rows: Rows) -> "LazyRows":
        return cls(len(rows), rows.__getitem__ if len(rows) > 1 else lambda _: rows)


class Chunk(NamedTuple):
    """Some rows of one call that share a region, on the device."""

    rows: Rows
    region: Region
    positions: np.ndarray | None = None  # in the call
    transductive: bool = False


class Predictor:
    """A network on its device, with the keys and values of its context. Threads can share it."""

    def __init__(
        self,
        network: Network,
        table: StoredTable,
        statistics: TargetStatistics | None,
        read_out: ReadOut,
        regions: Regions | None,
        settings: Settings,
        hardware: Hardware,
    ) -> None:
        self.hardware, self.table = hardware, table
        self.read_out = read_out.to(hardware.device, hardware.dtype)
        self.network = copy.deepcopy(network).to(hardware.device, hardware.dtype).eval()
        self.statistics = statistics and statistics.to(hardware.device, hardware.dtype)
        self._shows_labels, self._room = settings.p_target < 1, regions_kept(network, settings)
        self._encoded: dict[int, Region] = {}
        self._locks: dict[int, threading.Lock] = {}
        if regions is None or not regions.suit(settings.max_context, hardware.dtype):
            with self.running():
                regions = Regions.divide(self.network, table, settings)
        self.regions = regions

    @contextmanager
    def running(self) -> Iterator[None]:
        with torch.inference_mode(), self.hardware.autocast():
            yield

    def place(self, rows: Rows) -> Rows:
        return rows.to(self.hardware.device, self.hardware.dtype)

    def attend(self, chunk: Chunk) -> tuple[Output, Tensor]:
        """The members' output, and the model's answer: (rows, outputs), probabilities or scaled targets."""
        network, region = self.network, chunk.region
        rows = self.statistics.encode(chunk.rows) if self.statistics else chunk.rows
        if self.statistics and rows.dates is not None:  # They may hold labels from after a row that is past.
            is_future = rows.dates[:, :1] >= self.regions.cuts[-1]
            rows = rows.working(target_encodings=rows.tensors["target_encodings"] * is_future)
        output = network.predict(rows, region.context, chunk.transductive)
        own = network.schema.target.average(output.scores)
        return output, self.read_out.answer(network, region.solved, rows, output, own)

    def map(
        self,
        step: Callable[[Chunk], Tensor],
        source: LazyRows,
        transductive: bool = False,
        *,
        merge: bool = True,
    ) -> np.ndarray:
        """`step` of every row. With `merge`, equal rows are answered once.

        Rows are sorted by their digests, and a chunk holds whole groups of peers. So neither the order of the
        rows, nor their repeats, nor the size of a chunk changes any answer.
        """
        with self.running():
            first = inverse = np.arange(source.n_rows)
            digests, regions, source = self.survey(source)
            if merge and source.n_rows > 1:
                _, first, inverse = np.unique(digests, return_index=True, return_inverse=True)
            answers = self._run_by_region(step, source, first, regions[first], transductive)
        if not np.isfinite(answers).all():
            raise ValueError("The network overflowed on these rows. Set precision='float64'.")
        return answers[inverse]

    def survey(self, source: LazyRows) -> tuple[np.ndarray, np.ndarray, LazyRows]:
        """Each row's digest and region. If all rows fit in one block, they also keep their states."""
        digests, regions = np.empty(source.n_rows, dtype="S16"), np.zeros(source.n_rows, dtype=np.int32)
        size = self.network.schema.rows_per_block
        for start in progress(range(0, source.n_rows, size), "Reading rows"):
            index = np.arange(start, min(start + size, source.n_rows))
            rows = source.take(index)
            if source.n_rows > 1:
                digests[index] = rows.digests()
            if self.regions.partition.centres is not None:
                rows = self.with_states(self.place(rows))
                regions[index] = self.regions.partition.place(self.network.locate(rows).cpu())
            if rows.dates is not None:
                earlier = self.regions.of_period(rows.dates[:, 0].cpu()).numpy()
                regions[index] = np.where(earlier >= 0, earlier, regions[index])
        return digests, regions, LazyRows.of(rows) if len(rows) == source.n_rows else source

    def with_states(self, rows: Rows) -> Rows:
        return rows.working(states=self.network.describe(rows).transpose(0, 1).contiguous())

    def region(self, number: int) -> Region:
        """Encoded on first use, and kept if there is room."""
        with self._locks.setdefault(number, threading.Lock()):
            region = self._encoded.get(number) or self._encode_region(number)
            if len(self._encoded) < self._room:
                self._encoded[number] = region
        return region

    def warm_up(self) -> None:
        with self.running():
            in_threads(self.region, range(min(self.regions.n_usual, self._room)), "Encoding the context")

    def _run_by_region(
        self,
        step: Callable[[Chunk], Tensor],
        source: LazyRows,
        index: np.ndarray,
        regions: np.ndarray,
        transductive: bool,
    ) -> np.ndarray:
        group = self.network.size.constants.peer_group
        size, tasks = max(self.network.chunk_size() // group, 1) * group, []
        for number, slots in by_region(regions):
            # A region that is not kept is one task, so that it is encoded once.
            length = size if number in self._encoded else len(slots)
            tasks += [(number, slots[start : start + length]) for start in range(0, len(slots), length)]

        def run(task: tuple[int, np.ndarray]) -> np.ndarray:
            region, slots = self.region(task[0]), task[1]
            chunks = (index[slots[start : start + size]] for start in range(0, len(slots), size))
            return np.concatenate([self._run(step, source, chunk, region, transductive) for chunk in chunks])

        answers = np.concatenate(in_threads(run, tasks, "Predicting"))
        return answers[np.argsort(np.concatenate([slots for _, slots in tasks]))]

    def _run(
        self,
        step: Callable[[Chunk], Tensor],
        source: LazyRows,
        index: np.ndarray,
        region: Region,
        transductive: bool,
    ) -> np.ndarray:
        """A chunk that runs out of memory is tried again in halves."""
        try:
            chunk = Chunk(self.place(source.take(index)), region, index, transductive)
            return step(chunk).double().cpu().numpy()
        except torch.OutOfMemoryError:
            group = self.network.size.constants.peer_group
            if len(index) <= group:
                raise
        halves = np.split(index, [max(len(index) // (2 * group), 1) * group])
        return np.concatenate([self._run(step, source, half, region, transductive) for half in halves])

    def _encode_region(self, number: int) -> Region:
        index, is_blank = self.regions.rows[number], number == self.regions.n_usual
        rows = self.place(self.table.rows[index])
        rows = rows if self._shows_labels and not is_blank else rows.without_labels()
        weights = self.table.weights[index].to(rows.labels) * (not is_blank)
        context = self.network.encode_context(rows, weights.log().expand(self.network.size.members, -1))
        if not self.read_out.share:
            return Region(index, context, None)
        keys, rows = self.network.context_keys(context), self.network.for_read_out(rows)
        return Region(index, context, self.read_out.solve(self.network, rows, keys, weights))
