"""How many distinct classes are in a set of 6 to 10 images (Lee et al., 2019, section 5.2)?

The output is the rate of a Poisson likelihood. The paper answers with its mode, the rate rounded down, which
is a coin toss for a model whose rate is the count. So we round to the nearest, and show the mode's score too.
Departures: digits for Omniglot, so the test images are new but their classes are not; an MLP for the
convolutions; 4,000 steps for 200,000, at ten times the rate. The figures are not comparable with the paper's.
"""

from functools import partial

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor, nn

from . import Options, Report, logged
from .digits import N_PIXELS, Digits, training_and_test
from .sets import mlp, set_model, train

WIDTH, STEPS, BATCH = 64, 4_000, 32
MEAN_COUNT = 4.5  # the rate starts here, so that the first steps learn more than a constant
PUBLISHED = {
    "rFF + mean": 0.4382,
    "rFF + max": None,
    "rFF + PMA": 0.4572,
    "SAB + mean": 0.5659,
    "SAB + PMA": 0.6037,
}
INDUCED = {f"ISAB({m}) + PMA": m for m in (1, 2, 4, 8)}


def draw(digits: Digits, n_sets: int, size: int) -> tuple[Tensor, Tensor]:
    """Sets (sets, size, pixels) and their counts. Each counted class is there at least once."""
    counts, places = torch.randint(1, size + 1, (n_sets, 1)), torch.arange(size)
    slots = places.where(places < counts, (torch.rand(n_sets, size) * counts).long())
    classes = torch.rand(n_sets, 10).argsort(1).gather(1, slots)
    return digits.draw(classes[..., None] == digits.classes), counts[:, 0]


def rate(model: nn.Module, sets: Tensor) -> Tensor:
    return F.softplus(model(sets)[:, 0] + MEAN_COUNT)


def loss(digits: Digits, model: nn.Module) -> Tensor:
    sets, counts = draw(digits, BATCH, int(torch.randint(6, 11, ())))
    return F.poisson_nll_loss(rate(model, sets), counts, log_input=False)


def run(options: Options) -> Report:
    training, held_out = training_and_test()
    test = [draw(held_out, 50 if options.quick else 2_000, size) for size in range(6, 11)]
    rows = []
    for name in (*PUBLISHED, *INDUCED):
        model = set_model(name, mlp(N_PIXELS, 2 * WIDTH, WIDTH), WIDTH, 1)
        train(model, partial(loss, training), options.steps(STEPS))
        rates, counts = torch.cat([rate(model, sets) for sets, _ in test]), torch.cat([c for _, c in test])
        scores = {
            "accuracy": (rates.round() == counts).float().mean().item(),
            "by the mode": (rates.floor() == counts).float().mean().item(),
        }
        rows.append(logged({"model": name, **scores, "paper, on Omniglot": PUBLISHED.get(name)}))
    accuracy = {row["model"]: row["accuracy"] for row in rows}
    headline = {
        "accuracy": accuracy["SAB + PMA"],
        "pooling_accuracy": max(accuracy["rFF + mean"], accuracy["rFF + max"]),
    }
    return Report(headline, {"models": rows}, plot(accuracy))


def plot(accuracy: dict[str, float]) -> Figure:
    figure = Figure((6, 3.6), layout="constrained")
    ax = figure.subplots()
    ax.plot(list(INDUCED.values()), [accuracy[name] for name in INDUCED], "ko-", label="ISAB + PMA")
    for i, name in enumerate(PUBLISHED):
        ax.axhline(accuracy[name], color=f"C{i}", linestyle="--", label=name)
    ax.set(xlabel="Inducing points", ylabel="Accuracy", xticks=list(INDUCED.values()))
    figure.legend(loc="outside right upper")
    return figure
