"""What the held-out rows decide once training is over: the read-out and the calibration."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._networks.network import Context, Network
from .._networks.rows import Output, Rows, Schema
from .._prediction.calibration import ENSEMBLE_SHRINK, calibrate
from .._prediction.read_out import Candidates, ReadOut, solve
from .._prediction.spreading import MAX_ROWS, HeldOut, is_worth_trying
from .._settings import Settings
from .errors import answer_errors
from .validation import Validation

MAX_CONTEXT_ROWS = 16_384
RIDGES = (0.01, 0.3)
SHARES = (0.0, 0.15, 0.3, 0.5, 0.7, 0.9)
SHARPNESSES = (1.0, 0.85, 1.15, 1.3, 1.5)
SHARPNESS_PRIOR = 0.2  # the standard deviation of its log, which keeps a few rows from choosing an extreme
DENSITY_GAIN = 0.1  # the read-out's error falls with about this power of the rows that it can read
MAX_ENSEMBLE_SHARPNESS = 1.12


def final_context_rows(network: Network, settings: Settings) -> int:
    """The read-out gains from near rows, so it is judged among more than a validation has. 0 for no work."""
    if _has_read_out(network, settings):
        return min(8 * settings.max_context, MAX_CONTEXT_ROWS)
    return settings.max_context if network.has_quantiles else 0


class Finish(NamedTuple):
    read_out: ReadOut = ReadOut()
    calibration: np.ndarray | None = None
    held_out: HeldOut | None = None


@torch.no_grad()
def finish(network: Network, validation: Validation, settings: Settings) -> Finish:
    read_out, n_rows = ReadOut(), final_context_rows(network, settings)
    if not n_rows or not validation.n_distinct:
        return Finish()
    validation.use_context(n_rows)
    output, context = validation.predict(network)
    # Members that hold out the same rows are judged together, as they will predict. Otherwise each is alone.
    members = list(range(network.size.members))
    teams = [members] if validation.is_shared else [[member] for member in members]
    answers = torch.stack([network.average(output.labels[team]) for team in teams])
    if _has_read_out(network, settings):
        solved = [
            _solved(network, validation, output, context, *pair) for pair in zip(teams, answers, strict=True)
        ]
        judged_alone = network.schema.classify and len(teams) > 1
        sharpening = _ensemble_sharpness(network, validation, context) if judged_alone else 1
        read_out, answers = _choose_read_out(
            network.schema, validation, answers, torch.stack(solved, 1), settings, sharpening
        )
    if not network.has_quantiles:
        return Finish(read_out, held_out=_held_out(network, validation, output, settings))
    knots = network.quantiles(output._replace(labels=answers.expand_as(output.labels)))
    calibration = _calibration(torch.stack([knots[team].mean(0) for team in teams]), validation)
    return Finish(read_out, calibration * validation.context_share ** (DENSITY_GAIN * read_out.share))


def _held_out(network: Network, validation: Validation, output: Output, settings: Settings) -> HeldOut | None:
    """For a classifier that may gain from rows without labels. They are judged when they come."""
    few_labels = is_worth_trying(MAX_ROWS, int(validation.context.labelled.sum()))
    if not (network.schema.classify and _has_read_out(network, settings) and few_labels):
        return None
    rows, some = validation.truth, slice(None, MAX_ROWS // 10)
    parts = rows.numbers, rows.levels, rows.labels, validation.weights, output.labels.softmax(-1)
    *fields, weights, answers = (
        part[:, some].to("cpu", torch.float32 if part.is_floating_point() else None) for part in parts
    )
    return HeldOut(Rows(*fields), weights, answers)


def _has_read_out(network: Network, settings: Settings) -> bool:
    reads_labels = network.schema.n_outputs > 0 and settings.p_target < 1
    return reads_labels and network.attends_locally and settings.constants.read_out_rows > 0


def _solved(
    network: Network, validation: Validation, output: Output, context: Context, team: list[int], own: Tensor
) -> Tensor:
    """(ridges, rows, outputs): the read-out's answers, through a team's own keys and training rows."""
    keys, weights = network.context_keys(context)[team], validation.context_weights[team[0]]
    candidates = Candidates.of(keys, validation.context, weights, network.schema)
    solution = solve(candidates, output.keys[team], network.size.constants.read_out_rows, RIDGES)
    return solution.answers(candidates, own)


def _ensemble_sharpness(network: Network, validation: Validation, context: Context) -> float:
    """Held-out rows meet one member. The ensemble may be bolder than that, as far as its members differ."""
    logits = network.predict(validation.rows[0][: network.chunk_size()], context).labels
    ensemble = network.average(logits)
    entropy = torch.special.entr(ensemble).sum(-1).mean()
    cross_entropy = -(ensemble * logits.log_softmax(-1)).sum(-1).mean()
    return min(1 + 2 * float((cross_entropy / entropy - 1).nan_to_num().clamp(min=0)), MAX_ENSEMBLE_SHARPNESS)


def _choose_read_out(
    schema: Schema, validation: Validation, own: Tensor, solved: Tensor, settings: Settings, sharpening: float
) -> tuple[ReadOut, Tensor]:
    """The best of a small grid, and its answers: like `own`, (teams, rows, outputs)."""
    truth, weights = validation.truth.labels[: len(own)].nan_to_num(), validation.weights[: len(own)]

    def answers(choice: ReadOut) -> Tensor:
        return choice.blend(own, solved[RIDGES.index(choice.ridge)], schema)

    def sharpened(choice: ReadOut, sharpness: float) -> ReadOut:
        plain = replace(choice, sharpness=1.0, offsets=())
        if sharpness == 1:
            return plain
        return replace(plain, sharpness=sharpness).keeping_rates(
            answers(plain).flatten(0, 1), weights.flatten()
        )

    def score(choice: ReadOut) -> Tensor:
        prior = (math.log(choice.sharpness) / SHARPNESS_PRIOR) ** 2 / (2 * validation.n_distinct)
        return (answer_errors(schema, answers(choice), truth) * weights).sum() / weights.sum() + prior

    # That one period bore out bolder answers says little of the next.
    limit = 1 if settings.validation_split == "last" else math.inf
    sharpnesses = [power for power in SHARPNESSES if power <= limit] if schema.classify else [1.0]
    grid = [
        sharpened(ReadOut(share, ridge), power)
        for share, ridge, power in itertools.product(SHARES, RIDGES, sharpnesses)
    ]
    best = grid[int(torch.stack([score(choice) for choice in grid]).nan_to_num(math.inf).argmin())]
    return sharpened(best, best.sharpness * sharpening), answers(best)


def _calibration(knots: Tensor, validation: Validation) -> np.ndarray:
    """`knots` is (teams, rows, targets, knots)."""
    labels, weights = validation.truth.labels[: len(knots)], validation.weights[: len(knots)]
    held = weights > 0
    scores = calibrate(knots[held], labels[held], weights[held], validation.n_distinct)
    return scores * (ENSEMBLE_SHRINK if len(knots) > 1 else 1)
