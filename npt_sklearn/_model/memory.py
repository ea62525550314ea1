"""Refusing a table that is too large, before anything is allocated for it."""

import torch

from .._hardware import Hardware, free_memory
from .._networks.network import Network
from .._settings import Settings

WEIGHT_COPIES = 8  # the weights, their gradient, two moments, their average, their best, and temporaries
ROW_FLOATS = 24  # of weights, positions, masks and orders
KEPT_FLOATS = 2**27  # A predictor keeps so many floats of what it has worked out about the stored rows.


def floats_kept(network: Network) -> int:
    """A GPU may give a quarter of its free memory, since it is slow to solve regions again."""
    spare = free_memory(network.device) / 4 / network.dtype.itemsize if network.device.type == "cuda" else 0
    return int(max(KEPT_FLOATS, spare))


def floats_per_region(network: Network, settings: Settings) -> int:
    return _region_rows(network, settings) * _floats_per_context_row(network)


def _region_rows(network: Network, settings: Settings) -> int:
    return settings.region_rows if network.attends_locally else settings.max_context


def _floats_per_context_row(network: Network) -> int:
    schema = network.schema
    of_read_out = 2 * (2 * schema.n_numbers + sum(schema.level_counts) + 2 * schema.n_outputs)  # in float64
    return network.floats_per_context_row() + of_read_out * network.attends_locally


def check_memory(
    network: Network, settings: Settings, n_rows: int, hardware: Hardware, *, training: bool
) -> None:
    """Raise if the estimated peak of prediction, and of training if asked, exceeds the free memory."""
    sizes = estimate_bytes(network, settings, n_rows, hardware, training=training)
    needed, free, schema = sum(sizes.values()), free_memory(hardware.device), network.schema
    if needed > free:
        largest = max(sizes, key=sizes.__getitem__)
        raise ValueError(
            f"{n_rows:,} rows of {schema.n_columns:,} columns need an estimated {needed / 1e9:,.1f} GB "
            f"of memory with these settings, and {free / 1e9:,.1f} GB is free on {hardware.device}. "
            f"The largest part is {largest}."
        )


def estimate_bytes(
    network: Network, settings: Settings, n_rows: int, hardware: Hardware, *, training: bool
) -> dict[str, int]:
    """By part, beyond what the caller holds. The network may be on the meta device."""
    schema, context, kept = network.schema, min(n_rows, _region_rows(network, settings)), n_rows
    if not network.attends_locally:
        kept = context
    elif n_rows > context:
        kept = min(
            settings.constants.region_overlap * n_rows,
            max(floats_kept(network) // _floats_per_context_row(network), context),
        )
    batch = max(settings.batch_size if training else 0, settings.constants.peer_group)
    # On a GPU, float64 has no fused attention, and so holds all the scores of a chunk, and their softmax.
    unfused = hardware.device.type == "cuda" and hardware.dtype == torch.float64
    scores = 2 * settings.n_estimators * settings.n_heads * batch * context if unfused else 0
    cells = 3 * schema.n_numbers + 2 * len(schema.level_counts) + schema.n_outputs + schema.n_target_encodings
    weights = sum(p.numel() for p in network.parameters()) * (WEIGHT_COPIES if training else 1)
    of_batch = batch * network.floats_per_row() + network.floats_to_attend(batch)
    system = 8 * context**2 * network.attends_locally  # of a region, with its factor, in float64
    of_context = kept * _floats_per_context_row(network) + system + network.floats_to_encode(context) + scores
    floats = {
        "the weights (lower embedding_dim, n_layers or n_estimators, or use architecture='compact')": weights,
        "a batch (lower batch_size or n_estimators)": of_batch,
        "the context (lower max_context or n_estimators)": of_context,
        "the table (use fewer rows or columns)": n_rows * (ROW_FLOATS + cells * training),
    }
    return {part: count * hardware.dtype.itemsize for part, count in floats.items()}
