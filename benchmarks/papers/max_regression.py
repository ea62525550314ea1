"""The largest of up to ten numbers from 0 to 100 (Lee et al., 2019, section 5.1).

Max pooling has the answer built in, so it is the one to approach. Mean and sum pooling must approximate it.
Departures: 6,000 steps for 20,000; no layer norms, as in the authors' code; numbers in units of 100.
"""

import torch
from torch import Tensor, nn

from npt_sklearn.nn import SetTransformer

from . import Options, Report, logged
from .sets import set_model, train

WIDTH, STEPS, BATCH = 64, 6_000, 128
PUBLISHED = {"rFF + mean": 2.133, "rFF + sum": 1.902, "rFF + max": 0.1355, "SAB + PMA": 0.2085}


def build(name: str) -> nn.Module:
    if name == "SAB + PMA":
        return SetTransformer(1, 1, width=WIDTH, norm=None)
    return set_model(name, nn.Linear(1, WIDTH), WIDTH, 1)


def absolute_error(model: nn.Module, sets: Tensor) -> Tensor:
    return (100 * model(sets / 100).flatten() - sets.amax((1, 2))).abs().mean()


def loss(model: nn.Module) -> Tensor:
    return absolute_error(model, 100 * torch.rand(BATCH, int(torch.randint(1, 11, ())), 1))


def run(options: Options) -> Report:
    test = [100 * torch.rand(1_000, size, 1) for size in range(1, 11)]
    rows = []
    for name, published in PUBLISHED.items():
        model = train(build(name), loss, options.steps(STEPS))
        mae = torch.stack([absolute_error(model, sets) for sets in test]).mean().item()
        rows.append(logged({"model": name, "mae": mae, "paper": published}))
    return Report({"mae": rows[-1]["mae"]}, {"models": rows})
