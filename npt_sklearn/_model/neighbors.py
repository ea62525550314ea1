"""The labelled rows with the most attention, as (rows, 2, count): their shares, and their positions."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .._networks.network import Network
from .._networks.rows import Rows
from .predictor import Chunk, LazyRows, Predictor, Region

CHUNK_SCORES = {"cpu": 2**18, "cuda": 2**25}  # of rows against the context


def neighbors_of(
    predictor: Predictor, source: LazyRows, count: int, itself: Tensor | None = None
) -> np.ndarray:
    """`itself` gives, for rows that are stored, where each is, so that it is left out."""
    table, labelled = predictor.table, predictor.table.informative
    usual = predictor.regions.rows[: predictor.regions.n_usual]
    blank = next(iter(predictor.regions.rows[len(usual) :]), None)
    available = min(int(labelled[rows].sum()) for rows in usual) - (itself is not None)
    if count > available:
        raise ValueError(f"n_neighbors is {count}, but a row attends to only {available} labelled rows.")

    def strongest(chunk: Chunk) -> Tensor:
        rows, region = chunk.rows, chunk.region
        weights = (table.weights[region.rows] * labelled[region.rows]).to(rows.labels)
        weights *= region.rows is not blank
        own = torch.full((len(rows),), -1) if itself is None else itself[chunk.positions]
        is_itself = (own[:, None] == region.rows).to(weights.device)
        barred = is_itself | (weights == 0)
        size = max(CHUNK_SCORES[weights.device.type] // len(region.rows), 16)
        parts = zip(rows.split(size), barred.split(size), strict=True)
        shares = torch.cat([_of_network(predictor.network, region, *part) for part in parts])
        if predictor.read_out.share:
            keys = predictor.attend(chunk)[0].keys
            shares = predictor.read_out.attention(region.solved, rows, keys, weights, is_itself, shares)
        top = shares.nan_to_num().masked_fill(barred, -1).cpu().topk(min(count, len(region.rows)))
        found = torch.stack([top.values.double(), table.positions[region.rows[top.indices]]], 1)
        return F.pad(found, (0, count - found.shape[2]), value=-1)

    # One of the first rows of a table of series may have fewer rows to attend to.
    found = predictor.map(strongest, source, merge=itself is None)
    return np.where(found[:, :1] < 0, np.array([[np.nan], [-1]]), found)


def neighbors_within(predictor: Predictor, count: int) -> np.ndarray:
    """For each row of X. One that was dropped gets NaN and -1."""
    table, own = predictor.table, predictor.table.own
    stored = LazyRows(len(own), lambda index: table.rows[own[index]].without_labels())
    found = np.tile([[np.nan], [-1]], (table.n_given, 1, count))
    found[table.positions[own].numpy()] = neighbors_of(predictor, stored, count, itself=own)
    return found


def _of_network(network: Network, region: Region, rows: Rows, barred: Tensor) -> Tensor:
    return network.attention(rows, region.context).masked_fill(barred, -torch.inf).softmax(-1).mean(0)
