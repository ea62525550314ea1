"""How much of `max_time` to keep back for the work that is no training step."""

import time

import torch

from .._networks.network import Network
from .._prediction.regions import rows_kept
from .._settings import Settings
from .finishing import final_context_rows
from .table import TrainingTable


@torch.no_grad()
def estimate_seconds(
    network: Network, table: TrainingTable, n_validation_context: int, settings: Settings
) -> tuple[float, float]:
    """Of a validation, and of all that follows the last one, from a trial on a few rows."""
    trial = torch.arange(min(len(table), 512), device=network.device)
    began = time.monotonic()
    network.eval().encode_context(table.rows[trial], table.weights_of(trial).log())
    trial.sum().item()  # waits for the device
    per_row = (time.monotonic() - began) / len(trial)
    validation, n_encoded = (
        2 * per_row * n_validation_context,
        rows_kept(network, len(table), settings.max_context),
    )
    if n_encoded > len(table):  # to place the rows in regions, each is encoded once more
        n_encoded += len(table)
    if n_validation_context:
        n_encoded += 2 * min(len(table), final_context_rows(network, settings))
    return validation, per_row * n_encoded
