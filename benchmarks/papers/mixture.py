"""Amortised clustering (Lee et al., 2019, section 5.3): from points to their mixture of four Gaussians.

The figures are log-likelihoods per point: `ll0` as predicted, and `ll1` after one step of EM.
Departures: width 64 for 128; 20,000 steps for 50,000, at twice the rate, on twice as many sets of 50 to 150
points; EM keeps standard deviations above 0.05. The 5,000 test sets have the paper's 100 to 500 points.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from torch import Tensor, nn
from torch.distributions import Dirichlet, Normal

from npt_sklearn.nn import SetTransformer

from . import Options, Report, logged
from .sets import set_model, train

K, WIDTH, STEPS, RATE = 4, 64, 20_000, 2e-3
BATCH, TRAINING_SIZES, TEST_SIZES = 20, (50, 150), (100, 500)
PUBLISHED = {
    "Oracle": (-1.4726, None),
    "rFF + mean": (-2.0006, -1.6186),
    "ISAB(16) + PMA": (-1.5009, -1.4530),
}


class Mixture(NamedTuple):
    weights: Tensor  # (sets, K)
    means: Tensor  # (sets, K, 2)
    sds: Tensor  # (sets, K, 2)

    def log_joint(self, points: Tensor) -> Tensor:
        """(sets, size, 2) -> (sets, size, K)."""
        components = Normal(self.means[:, None], self.sds[:, None], validate_args=False)
        return components.log_prob(points[:, :, None]).sum(-1) + (self.weights[:, None] + 1e-10).log()

    def log_likelihood(self, points: Tensor) -> Tensor:
        return self.log_joint(points).logsumexp(-1).mean()

    def em_step(self, points: Tensor) -> "Mixture":
        shares = self.log_joint(points).softmax(-1)[..., None] + 1e-10
        counts = shares.sum(1)
        means = (shares * points[:, :, None]).sum(1) / counts
        variances = (shares * (points[:, :, None] - means[:, None]).square()).sum(1) / counts
        # The floor keeps a component that holds one point from an endless likelihood.
        return Mixture(counts[..., 0] / points.shape[1], means, variances.sqrt().clamp(min=0.05))


def draw(n_sets: int, sizes: tuple[int, int]) -> tuple[Tensor, Mixture]:
    size = int(torch.randint(sizes[0], sizes[1] + 1, ()))
    weights, means = Dirichlet(torch.ones(n_sets, K)).sample(), 8 * torch.rand(n_sets, K, 2) - 4
    centres = means[torch.arange(n_sets)[:, None], torch.multinomial(weights, size, replacement=True)]
    return centres + 0.3 * torch.randn_like(centres), Mixture(weights, means, torch.full_like(means, 0.3))


def predict(model: nn.Module, points: Tensor) -> Mixture:
    raw = model(points).view(len(points), K, 5)
    return Mixture(raw[..., 0].softmax(-1), raw[..., 1:3], F.softplus(raw[..., 3:]) + 1e-3)


def loss(model: nn.Module) -> Tensor:
    points, _ = draw(BATCH, TRAINING_SIZES)
    return -predict(model, points).log_likelihood(points)


def run(options: Options) -> Report:
    test = [draw(10, TEST_SIZES) for _ in range(options.steps(500))]
    models = {
        "rFF + mean": set_model("rFF + mean", nn.Linear(2, WIDTH), WIDTH, 5 * K),
        "ISAB(16) + PMA": SetTransformer(2, 5, width=WIDTH, n_inducing=16, n_seeds=K),
    }
    mixtures = {"Oracle": [truth for _, truth in test]}
    for name, model in models.items():
        train(model, loss, options.steps(STEPS), RATE)
        mixtures[name] = [predict(model, points) for points, _ in test]

    rows = []
    for name, found in mixtures.items():
        scores = [
            (m.log_likelihood(x), m.em_step(x).log_likelihood(x))
            for m, (x, _) in zip(found, test, strict=True)
        ]
        ll0, ll1 = torch.tensor(scores).mean(0).tolist()
        paper = dict(zip(("paper ll0", "paper ll1"), PUBLISHED[name], strict=True))
        rows.append(logged({"model": name, "ll0": ll0, "ll1": ll1} | paper))
    first = {name: mixtures[name][0] for name in models}
    return Report({key: rows[-1][key] for key in ("ll0", "ll1")}, {"models": rows}, plot(test[0][0], first))


def plot(points: Tensor, mixtures: dict[str, Mixture]) -> Figure:
    """The first four test sets, with two standard deviations around each predicted centre."""
    figure = Figure((9, 4.8), layout="constrained")
    for axes, (name, mixture) in zip(figure.subplots(2, 4), mixtures.items(), strict=True):
        for i, ax in enumerate(axes):
            ax.scatter(
                *points[i].T.numpy(),
                c=mixture.log_joint(points)[i].argmax(-1).numpy(),
                s=3,
                cmap="tab10",
                vmin=0,
                vmax=9,
            )
            for mean, sd in zip(mixture.means[i].tolist(), mixture.sds[i].tolist(), strict=True):
                ax.add_patch(Ellipse(mean, 4 * sd[0], 4 * sd[1], fill=False))
            ax.set(xlim=(-5, 5), ylim=(-5, 5), xticks=[], yticks=[], aspect=1)
        axes[0].set_ylabel(name)
    return figure
