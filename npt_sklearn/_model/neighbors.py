"""The labelled rows with the most attention, as (rows, 2, count): their shares, and their positions."""

import numpy as np
import torch
from torch import Tensor

from .._networks.rows import Rows
from .predictor import Chunk, LazyRows, Predictor, Region
from .read_out import positive_shares

CHUNK_SCORES = {"cpu": 2**18, "cuda": 2**25}  # of rows against the context


def neighbors_of(
    predictor: Predictor, source: LazyRows, count: int, itself: Tensor | None = None
) -> np.ndarray:
    """`itself` gives, for rows that are stored, where each is, so that it is left out."""
    table, labelled = predictor.table, predictor.table.informative
    available = min(int(labelled[rows].sum()) for rows in predictor.regions.rows) - (itself is not None)
    if count > available:
        raise ValueError(f"n_neighbors is {count}, but a row attends to only {available} labelled rows.")

    def strongest(chunk: Chunk) -> Tensor:
        rows, region = chunk.rows, chunk.region
        barred = ~labelled[region.rows].expand(len(rows), -1)
        if itself is not None:
            barred = barred | (itself[chunk.positions, None] == region.rows)
        weights = (table.weights[region.rows] * ~barred).to(rows.labels)
        size = max(CHUNK_SCORES[weights.device.type] // len(region.rows), 16)
        parts = zip(rows.split(size), weights.split(size), strict=True)
        shares = torch.cat([_shares(predictor, region, *part) for part in parts])
        top = shares.masked_fill(weights == 0, -1).topk(count)
        return torch.stack([top.values.double().cpu(), table.positions[region.rows[top.indices.cpu()]]], 1)

    return predictor.map(strongest, source, merge=itself is None)


def neighbors_within(predictor: Predictor, count: int) -> np.ndarray:
    """For each row of X. One that was dropped gets NaN and -1."""
    table, own = predictor.table, predictor.table.own
    stored = LazyRows(len(own), lambda index: table.rows[own[index]].without_labels())
    found = np.tile([[np.nan], [-1]], (table.n_given, 1, count))
    found[table.positions[own].numpy()] = neighbors_of(predictor, stored, count, itself=own)
    return found


def _shares(predictor: Predictor, region: Region, rows: Rows, weights: Tensor) -> Tensor:
    """`weights` (rows, context rows) is 0 for what a row must not attend to."""
    logits = predictor.network.attention(rows, region.context)
    shares = logits.masked_fill(weights == 0, -torch.inf).softmax(-1).mean(0)
    if region.candidates is None:
        return shares
    rows = predictor.statistics.encode(rows) if predictor.statistics else rows
    keys, places = predictor.network.predict(rows, region.context).keys, region.candidates.places
    totals = torch.zeros_like(weights).index_add_(1, places, weights)
    index, (solution,) = predictor.solve(keys, region.candidates, totals == 0)
    solved = torch.zeros_like(shares).scatter_(1, index, positive_shares(solution).to(shares.dtype))
    solved = solved[:, places] * weights / totals[:, places].clamp(min=1e-30)  # duplicates divide their share
    return shares.lerp(solved, predictor.read_out.share * solution.sum(1, keepdim=True).to(shares.dtype))
