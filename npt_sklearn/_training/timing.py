"""How much of `max_time` to keep back for the work that is no training step."""

import time

import torch

from .._networks.network import Network
from .._settings import Settings
from .finishing import final_context_rows
from .validation import Validation

TRIAL_ROWS = 256
SHARES = 0.05, 0.1  # of the time that is left: for each validation, and for the work after the last


@torch.no_grad()
def fit_validation_to_time(
    network: Network, validation: Validation, settings: Settings, deadline: float
) -> tuple[float, float]:
    """Shrink its contexts to what is affordable. Return the seconds of a validation, and of the finish."""
    context, bias = validation.context[:TRIAL_ROWS], validation.context_weights[:, :TRIAL_ROWS].log()

    def trial() -> float:
        began = time.monotonic()
        network.eval().encode_context(context, bias)
        bias.sum().item()  # waits for the device
        return time.monotonic() - began

    per_row = min(trial(), trial()) / len(context)  # the first also pays for a cold device

    def seconds(n_context: int) -> float:
        """A row's cost grows with the context that it reads. The paper's context reads itself as well."""
        reading = 1 + n_context / (4 * TRIAL_ROWS)
        n_scored = validation.weights.shape[1]
        return per_row * (n_scored * reading + n_context * (1 if network.attends_locally else reading))

    left, sizes, costs = max(deadline - time.monotonic(), 0), [], []
    wanted = len(validation.context), min(final_context_rows(network, settings), validation.max_context)
    for n_context, share in zip(wanted, SHARES, strict=True):
        while n_context > TRIAL_ROWS and seconds(n_context) > share * left:
            n_context //= 2
        sizes.append(n_context)
        costs.append(min(seconds(n_context), 2 * share * left))
    validation.use_context(sizes[0])
    validation.max_context = max(sizes)
    return costs[0], costs[1]
