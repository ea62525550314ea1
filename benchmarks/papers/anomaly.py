"""The odd one out (Lee et al., 2019, section 5.4): seven images share two attributes, and one has neither.

The attributes change from set to set, so no image is odd by itself. Each is scored beside its set's summary.
Departures: digits for CelebA, with five attributes of our own; an MLP for the convolutions; new training
sets at each step; ten times the rate. The figures are not comparable with the paper's.
"""

from functools import partial

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor, nn

from . import Options, Report, logged
from .digits import N_PIXELS, Digits, training_and_test
from .sets import Pool, encoder, mlp, train

WIDTH, STEPS, BATCH, SIZE = 64, 3_000, 32, 8
PUBLISHED = {
    "rFF + mean": 0.5643,
    "rFF + max": None,
    "rFF + PMA": 0.5756,
    "SAB + mean": 0.5757,
    "SAB + PMA": 0.5941,
}
# Even, large, prime, drawn with a loop, a multiple of three.
ATTRIBUTES = ((0, 2, 4, 6, 8), (5, 6, 7, 8, 9), (2, 3, 5, 7), (0, 6, 8, 9), (0, 3, 6, 9))


class Detector(nn.Module):
    """(sets, size, pixels) -> a logit for each image."""

    def __init__(self, name: str) -> None:
        super().__init__()
        encoding, pooling = name.split(" + ")
        self.encode = nn.Sequential(mlp(N_PIXELS, 2 * WIDTH, WIDTH), encoder(encoding, WIDTH))
        self.pool, self.score = Pool(pooling, WIDTH), mlp(2 * WIDTH, WIDTH, 1)

    def forward(self, sets: Tensor) -> Tensor:
        h = self.encode(sets)
        return self.score(torch.cat([h, self.pool(h)[:, None].expand_as(h)], -1))[..., 0]


def draw(digits: Digits, n_sets: int) -> tuple[Tensor, Tensor]:
    """Sets (sets, size, pixels), and the place of the odd image in each."""
    has = torch.stack([torch.isin(digits.classes, torch.tensor(classes)) for classes in ATTRIBUTES])
    has = torch.cat([has, ~has])  # to lack one is an attribute too
    pairs = has[torch.combinations(torch.arange(len(has)))]  # (pairs, 2, images)
    pairs = pairs[pairs.all(1).any(1) & (~pairs).all(1).any(1)]  # no prime has a loop, for instance
    chosen, odd = pairs[torch.randint(len(pairs), (n_sets,))], torch.randint(SIZE, (n_sets,))
    is_odd = F.one_hot(odd, SIZE).bool()[..., None]
    return digits.draw(torch.where(is_odd, ~chosen.any(1, keepdim=True), chosen.all(1, keepdim=True))), odd


def loss(digits: Digits, model: nn.Module) -> Tensor:
    sets, odd = draw(digits, BATCH)
    return F.cross_entropy(model(sets), odd)


def run(options: Options) -> Report:
    training, held_out = training_and_test()
    sets, odd = draw(held_out, 50 if options.quick else 5_000)
    truth, rows = F.one_hot(odd, SIZE).flatten(), []
    for name, published in PUBLISHED.items():
        found = train(Detector(name), partial(loss, training), options.steps(STEPS))(sets).softmax(1)
        scores = {
            "auroc": roc_auc_score(truth, found.flatten()),
            "aupr": average_precision_score(truth, found.flatten()),
            "accuracy": (found.argmax(1) == odd).float().mean().item(),
        }
        rows.append(logged({"model": name, **scores, "paper auroc, on CelebA": published}))
    headline = {key: rows[-1][key] for key in ("auroc", "aupr")}
    headline |= {f"pooling_{key}": max(row[key] for row in rows[:2]) for key in ("auroc", "aupr")}
    return Report(headline, {"models": rows}, plot(sets, odd, found))


def plot(sets: Tensor, odd: Tensor, found: Tensor) -> Figure:
    figure, blank = Figure((7, 3.4), layout="constrained"), sets.amin((0, 1))
    figure.suptitle("The odd image, in red, and the probability that SAB + PMA gives each", size="medium")
    for i, axes in enumerate(figure.subplots(3, SIZE)):
        for j, ax in enumerate(axes):
            ax.imshow((sets[i, j] - blank).view(8, 8).numpy(), cmap="Reds" if j == odd[i] else "Greys")
            ax.set(xticks=[], yticks=[], xlabel=f"{found[i, j]:.2f}")
    return figure
