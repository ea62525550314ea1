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
from .kernels import Kernel
from .memory import KEPT_FLOATS, floats_kept, floats_per_region
from .read_out import ReadOut
from .regions import Regions, by_region
from .stored_keys import StoredKeys

SURVEYED_FLOATS = 2**24  # Up to here, a call keeps its encoded rows, so that no region must read them again.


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
        earlier: "Predictor | None" = None,
    ) -> None:
        """`earlier` is the predictor of this table before rows were appended to it."""
        self.hardware, self.table = hardware, table
        self.read_out = read_out.to(hardware.device, hardware.dtype)
        self.network = copy.deepcopy(network).to(hardware.device, hardware.dtype).eval()
        self.statistics = statistics and statistics.to(hardware.device, hardware.dtype)
        self._shows_labels = settings.p_target < 1
        with self.running():
            self.keys = StoredKeys(self.network, table.rows, KEPT_FLOATS * 2 // 3)
            if earlier and earlier.hardware == hardware:
                self.keys.take_over(earlier.keys, int(earlier.table.rows.labelled.sum()))
            if regions is None or not regions.suit(settings.max_context, hardware.dtype):
                regions = Regions.divide(self.keys, table, settings)
        self.regions = regions

        # If there is no room for all the regions, they keep only their coefficients, which take longest.
        room = floats_kept(self.network) - self.keys.kept.numel()
        n_whole = max(room // floats_per_region(network, settings), 1)
        n_coefficients = len(read_out.kernels) * settings.region_rows * network.schema.n_outputs
        self._keeps_whole = regions.n_usual <= n_whole or not n_coefficients
        self._room = n_whole if self._keeps_whole else max(room // n_coefficients, 1)
        self._encoded: dict[int, Region] = {}
        self._coefficients: dict[int, list[Tensor]] = {}
        self._locks: dict[int, threading.Lock] = {}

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
        size, blocks = self.network.schema.rows_per_block, []
        for start in progress(range(0, source.n_rows, size), "Reading rows"):
            index = np.arange(start, min(start + size, source.n_rows))
            rows = source.take(index)
            if source.n_rows > 1:
                digests[index] = rows.digests()
            if self.regions.partition.centres is not None:
                if source.n_rows * sum(each[0].numel() for each in rows.tensors.values()) <= SURVEYED_FLOATS:
                    blocks.append(rows)
                rows = self.with_states(self.place(rows))
                regions[index] = self.regions.partition.place(self.network.locate(rows).cpu())
            if rows.dates is not None:
                earlier = self.regions.of_period(rows.dates[:, 0].cpu()).numpy()
                regions[index] = np.where(earlier >= 0, earlier, regions[index])
        if len(rows) == source.n_rows:
            return digests, regions, LazyRows.of(rows)
        return digests, regions, LazyRows.of(Rows.join(blocks)) if blocks else source

    def with_states(self, rows: Rows) -> Rows:
        return rows.working(states=self.network.describe(rows).transpose(0, 1).contiguous())

    def region(self, number: int) -> Region:
        """Encoded on first use, and kept if there is room."""
        with self._locks.setdefault(number, threading.Lock()):
            region = self._encoded.get(number) or self._encode_region(number)
            if self._keeps_whole and len(self._encoded) < self._room:
                self._encoded[number] = region
            elif not self._keeps_whole and len(self._coefficients) < self._room:
                self._coefficients[number] = list(map(Kernel.kept, region.solved))
        return region

    def warm_up(self) -> None:
        def prepare(number: int) -> None:
            self.region(number)

        with self.running():
            in_threads(prepare, range(min(self.regions.n_usual, self._room)), "Encoding the context")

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
        if self.regions.n_usual > 1 and self.network.needs_only_keys:
            rows = rows.working(keys=self.keys.of(index).to(self.hardware.device))
        weights = self.table.weights[index].to(rows.labels) * (not is_blank)
        context = self.network.encode_context(rows, weights.log().expand(self.network.size.members, -1))
        if not self.read_out.share:
            return Region(index, context, None)
        keys, rows = self.network.context_keys(context), self.network.for_read_out(rows)
        known = self._coefficients.get(number, ())
        return Region(index, context, self.read_out.solve(self.network, rows, keys, weights, known))
