"""Predicting rows against a stored context, a chunk at a time."""

import copy
import hashlib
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
from .._settings import Settings
from .matching import Matches
from .read_out import Candidates, ReadOut, Solution, solve
from .regions import find_centres, nearest_centre, random_region, regions_around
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
        self.hardware, self.read_out = hardware, read_out
        self.network = copy.deepcopy(network).to(hardware.device, hardware.dtype).eval()
        self.matches = matches and matches.to(hardware.device, hardware.dtype)
        self.centres: Tensor | None = None
        rows = table.rows.without_labels() if settings.p_target == 1 else table.rows
        with self.running():
            self.regions = [
                self._region(index, rows[index], table.weights[index])
                for index in self._divide(table, settings)
            ]

    @contextmanager
    def running(self) -> Iterator[None]:
        with torch.no_grad(), self.hardware.autocast():
            yield

    def place(self, rows: Rows) -> Rows:
        return rows.to(self.hardware.device, self.hardware.dtype)

    def predict(self, rows: Rows, region: Region, transductive: bool) -> tuple[Output, Tensor]:
        """The members' output, and the model's answer: (rows, outputs) of probabilities or z-scores."""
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
        """`head` of each row. A chunk holds whole peer groups, formed by content alone.

        So neither the order of the rows, nor their repeats, nor the size of a chunk changes any answer.
        """
        with self.running():
            digests, regions = self._digest_and_place(source)
            first = inverse = np.arange(source.n_rows)
            if distinct:
                _, first, inverse = np.unique(digests, return_index=True, return_inverse=True)
            answers = None
            for number in np.unique(regions[first]):
                slots = np.flatnonzero(regions[first] == number)
                for part, answer in self._chunks(head, source, first[slots], self.regions[number]):
                    if answers is None:
                        answers = np.empty((len(first), *answer.shape[1:]))
                    answers[slots[part]] = answer
        assert answers is not None
        if not np.isfinite(answers).all():
            raise ValueError("The network overflowed on these rows. Set precision='float64'.")
        return answers[inverse]

    def _region(self, index: Tensor, rows: Rows, weights: Tensor) -> Region:
        rows, weights = self.place(rows), weights.to(self.hardware.device, self.hardware.dtype)
        context = self.network.encode_context(rows, weights.log().expand(self.network.size.members, -1))
        if not self.read_out.share:
            return Region(index, context, None)
        return Region(
            index,
            context,
            Candidates.of(self.network.context_keys(context), rows, weights, self.network.schema),
        )

    def _chunks(
        self, head: Head, source: LazyRows, index: np.ndarray, region: Region
    ) -> Iterator[tuple[slice, np.ndarray]]:
        group = self.network.size.constants.peer_group
        start, n_groups = 0, max(self.network.chunk_size() // group, 1)
        while start < len(index):
            part = slice(start, start + n_groups * group)
            try:
                answer = head(self.place(source.take(index[part])), region, index[part])
            except torch.OutOfMemoryError:
                if n_groups == 1:
                    raise
                n_groups //= 2
            else:
                yield part, answer.double().cpu().numpy()
                start = part.stop

    def _digest_and_place(self, source: LazyRows) -> tuple[np.ndarray, np.ndarray]:
        """A digest of each row's content, and the region that it belongs to."""
        digests, regions = np.empty(source.n_rows, dtype="S16"), np.zeros(source.n_rows, dtype=np.int32)
        if source.n_rows == 1 and self.centres is None:
            return digests, regions
        for index in self._blocks(source.n_rows):
            rows = source.take(index)
            # One spelling for every gap, and for zero.
            content = torch.cat([rows.numbers.flatten(1).nan_to_num(torch.inf) + 0.0, rows.levels.float()], 1)
            if rows.ids is not None and rows.text_scores is not None:
                content = torch.cat(
                    [
                        content,
                        rows.ids.flatten().view(torch.float32).view(len(rows), -1),
                        rows.text_scores.flatten(1),
                    ],
                    1,
                )
            digests[index] = [
                hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in content.numpy()
            ]
            if self.centres is not None:
                regions[index] = nearest_centre(self.network.locate(self.place(rows)).cpu(), self.centres)
        return digests, regions

    def _divide(self, table: StoredTable, settings: Settings) -> list[Tensor]:
        size, useful = settings.max_context, table.informative
        candidates = useful.nonzero()[:, 0]
        if len(candidates) <= size or not self.network.attends_locally:
            return [random_region(useful, size, settings.seed)]
        blocks = (self.place(table.rows[candidates[index]]) for index in self._blocks(len(candidates)))
        space = torch.cat([self.network.locate(rows).cpu() for rows in blocks])
        self.centres = find_centres(space, settings)
        return [candidates[region] for region in regions_around(space, self.centres, settings)]

    def _blocks(self, n_rows: int) -> Iterator[np.ndarray]:
        size = rows_per_block(self.network.schema)
        return (np.arange(start, min(start + size, n_rows)) for start in range(0, n_rows, size))
