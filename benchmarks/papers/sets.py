"""The models and the training loop that the Set Transformer's experiments share.

The blocks follow the paper's formulas, with layer norms; its code has smaller ones, without. So our
attention models have up to eight times the weights of the pooling ones, whose decoder has one hidden layer.
All take fewer steps than in the paper, so Adam's rate warms up and then falls to zero, and gradients are
clipped. Each figure comes from one run, where the paper averages five.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from tqdm.auto import trange

from npt_sklearn.nn import ISAB, PMA, SAB

N_HEADS = 4
REDUCTIONS: dict[str, Callable[..., Tensor]] = {"mean": torch.mean, "sum": torch.sum, "max": torch.amax}


def mlp(*widths: int) -> nn.Sequential:
    """The paper's rFF: one net, applied to each element alone."""
    layers = [layer for shape in pairwise(widths) for layer in (nn.Linear(*shape), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def encoder(kind: str, width: int) -> nn.Module:
    """Two blocks of "rFF", "SAB", or "ISAB(m)" with m inducing points."""
    if kind == "rFF":
        return nn.Sequential(nn.ReLU(), mlp(width, 2 * width, 2 * width, width))
    block: Callable[..., nn.Module] = SAB
    if kind != "SAB":
        block = partial(ISAB, n_inducing=int(kind.removeprefix("ISAB").strip("()")))
    return nn.Sequential(block(width, N_HEADS), block(width, N_HEADS))


class Pool(nn.Module):
    """(batch, size, width) -> (batch, width), by "mean", "sum", "max" or "PMA"."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        # Without the norm, the small outputs of a fresh rFF are lost beside the seed, and nothing is learnt.
        self.attend = (
            nn.Sequential(nn.LayerNorm(width), PMA(width, N_HEADS)) if kind == "PMA" else nn.Identity()
        )
        self.reduce = torch.mean if kind == "PMA" else REDUCTIONS[kind]

    def forward(self, x: Tensor) -> Tensor:
        return self.reduce(self.attend(x), 1)


def set_model(name: str, embed: nn.Module, width: int, n_out: int) -> nn.Module:
    """The model that the paper calls `name`, such as "ISAB(16) + PMA". `embed` maps an element to `width`."""
    encoding, pooling = name.split(" + ")
    return nn.Sequential(embed, encoder(encoding, width), Pool(pooling, width), mlp(width, width, n_out))


def train(model: nn.Module, loss: Callable[[nn.Module], Tensor], steps: int, rate: float = 1e-3) -> nn.Module:
    """Adam on `loss`, which draws a new batch at each call."""
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=True)
    for step in trange(steps, leave=False, disable=None):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 100, 1, 1.5 * (1 - step / steps))
        optimiser.zero_grad()
        loss(model).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
    return model.eval().requires_grad_(False)
