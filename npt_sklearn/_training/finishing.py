"""What the held-out rows decide once training is over: the read-out, and the quantiles' calibration."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor

from .._networks.network import Context, Network
from .._networks.rows import Output
from .._prediction.calibration import ENSEMBLE_SHRINK, calibrate
from .._prediction.read_out import Candidates, ReadOut, solve
from .._settings import Settings
from .validation import Validation

MAX_CONTEXT_ROWS = 16_384
RIDGES = (0.01, 0.3)
SHARES = (0.0, 0.15, 0.3, 0.5, 0.7, 0.9)
SHARPNESSES = (1.0, 0.85, 1.15, 1.3, 1.5)
SHARPNESS_PRIOR = 0.2  # the standard deviation of its log, which keeps a few rows from choosing an extreme
ENSEMBLE_SHARPNESS = 1.12  # held-out rows meet one member, and the ensemble may be bolder


def final_context_rows(network: Network, settings: Settings) -> int:
    """The read-out gains from near rows, so it is judged among more than a validation has. 0 for no work."""
    if _has_read_out(network, settings):
        return min(4 * settings.max_context, MAX_CONTEXT_ROWS)
    return settings.max_context if network.has_quantiles else 0


@torch.no_grad()
def finish(network: Network, validation: Validation, settings: Settings) -> tuple[ReadOut, np.ndarray | None]:
    read_out, n_rows = ReadOut(), final_context_rows(network, settings)
    if not n_rows or not validation.n_distinct:
        return read_out, None
    validation.use_context(n_rows)
    output, context = validation.predict(network)
    if _has_read_out(network, settings):
        read_out, answers = _choose_read_out(network, validation, output, context)
        output = output._replace(labels=answers)
    return read_out, _calibration(network, validation, output) if network.has_quantiles else None


def _has_read_out(network: Network, settings: Settings) -> bool:
    reads_labels = network.schema.n_outputs > 0 and settings.p_target < 1
    return reads_labels and network.attends_locally and settings.constants.read_out_rows > 0


def _choose_read_out(
    network: Network, validation: Validation, output: Output, context: Context
) -> tuple[ReadOut, Tensor]:
    """The best of a small grid, and its answers. Each member reads through its own keys, and its own rows."""
    classify, truth = network.schema.classify, validation.truth.labels.nan_to_num()
    own = output.labels.softmax(-1) if classify else output.labels
    weights = validation.context_weights * validation.context.labelled
    context_keys = network.context_keys(context)

    def solved_answers(member: int) -> Tensor:
        candidates = Candidates.of(context_keys[[member]], validation.context.labels, weights[member])
        solution = solve(candidates, output.keys[[member]], network.size.constants.read_out_rows, RIDGES)
        return solution.answers(candidates, own[member])

    solved = torch.stack([solved_answers(member) for member in range(len(own))], 1)

    def answers(choice: ReadOut) -> Tensor:
        return choice.blend(own, solved[RIDGES.index(choice.ridge)], classify)

    def score(choice: ReadOut) -> Tensor:
        given = answers(choice)
        losses = (
            -(given.clamp(min=1e-7).log() * truth).sum(-1) if classify else (given - truth).square().mean(-1)
        )
        prior = (math.log(choice.sharpness) / SHARPNESS_PRIOR) ** 2 / (2 * validation.n_distinct)
        return (losses * validation.weights).sum() / validation.weights.sum() + prior

    grid = [
        ReadOut(*values) for values in itertools.product(SHARES, RIDGES, SHARPNESSES if classify else [1.0])
    ]
    best = grid[int(torch.stack([score(choice) for choice in grid]).nan_to_num(math.inf).argmin())]
    boost = ENSEMBLE_SHARPNESS if classify and network.size.members > 1 else 1
    return ReadOut(best.share, best.ridge, best.sharpness * boost), answers(best)


def _calibration(network: Network, validation: Validation, output: Output) -> np.ndarray:
    knots, held = network.quantiles(output), validation.weights > 0
    scores = calibrate(
        knots[held], validation.truth.labels[held], validation.weights[held], validation.n_distinct
    )
    return scores * (ENSEMBLE_SHRINK if network.size.members > 1 else 1)
