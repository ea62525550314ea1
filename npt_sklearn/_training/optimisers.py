"""Muon, AdamW, and the paper's LAMB with Lookahead."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from .._networks.network import Network
from .._settings import Settings
from .muon import Muon


def make_optimiser(network: Network, settings: Settings) -> torch.optim.Optimizer:
    named = {name: p for name, p in network.named_parameters() if p.numel()}
    hidden = [name for name, p in named.items() if settings.optimizer == "muon" and _is_hidden(name, p)]
    matrices = [name for name in named if name.endswith("weight") and name not in hidden]
    decay = {"weight_decay": settings.weight_decay}
    groups: list[dict[str, Any]] = [
        {"params": [named[name] for name in matrices], **decay},
        {"params": [p for name, p in named.items() if not name.endswith("weight")], "weight_decay": 0.0},
    ]
    if settings.optimizer == "lamb":
        return LookaheadLamb(groups, lr=settings.learning_rate)
    fused = network.device.type in ("cpu", "cuda")
    adamw: dict[str, Any] = {"lr": settings.learning_rate, "betas": (0.9, 0.99), "fused": fused}
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(groups, **adamw)
    return Muon([*groups, {"params": [named[name] for name in hidden], "hidden": True, **decay}], **adamw)


def _is_hidden(name: str, weight: Tensor) -> bool:
    """A matrix from one wide layer to another. Muon does not suit embeddings and heads."""
    is_matrix = name.endswith("weight") and weight.ndim == 3 and min(weight.shape[1:]) >= 16
    return is_matrix and not any(part in name for part in ("cells", "head", "peers"))


class LookaheadLamb(torch.optim.Optimizer):
    """LAMB (You et al., 2020) inside Lookahead (Zhang et al., 2019), as Kossen et al. (2021) set them up.

    Gradients are clipped element by element, and the moments have no bias correction. Norms are taken
    for each member apart, along all axes but the first.
    """

    BETAS = (0.9, 0.999)
    EPSILON = 1e-6
    MAX_WEIGHT_NORM = 10.0
    MERGE_EVERY = 6

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()  # skorch runs the backward pass in here
        with torch.no_grad():
            for group in self.param_groups:
                if weights := [weight for weight in group["params"] if weight.grad is not None]:
                    self._update(weights, group["lr"], group["weight_decay"])
        return loss

    def _update(self, weights: list[Tensor], rate: float, decay: float) -> None:
        states = [self.state[weight] for weight in weights]
        for weight, state in zip(weights, states, strict=True):
            if not state:
                state.update(
                    step=0,
                    mean=torch.zeros_like(weight),
                    square=torch.zeros_like(weight),
                    slow=weight.clone(),
                )
            state["step"] += 1
        means, squares = ([state[name] for state in states] for name in ("mean", "square"))
        gradients = torch._foreach_clamp_min(
            [weight.grad for weight in weights if weight.grad is not None], -1
        )
        torch._foreach_clamp_max_(gradients, 1)
        torch._foreach_lerp_(means, gradients, 1 - self.BETAS[0])
        torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - self.BETAS[1])
        updates = torch._foreach_div(means, torch._foreach_add(torch._foreach_sqrt(squares), self.EPSILON))
        torch._foreach_add_(updates, weights, alpha=decay)

        # Views, one for each tensor and member.
        each_weight, each_update = (
            [part for whole in tensors for part in whole.detach()] for tensors in (weights, updates)
        )
        weight_norms = torch.stack(torch._foreach_norm(each_weight)).clamp(max=self.MAX_WEIGHT_NORM)
        update_norms = torch.stack(torch._foreach_norm(each_update))
        trust_ratios = torch.where((weight_norms > 0) & (update_norms > 0), weight_norms / update_norms, 1.0)
        torch._foreach_addcmul_(each_weight, each_update, trust_ratios.unbind(), value=-rate)

        if due := [i for i, state in enumerate(states) if state["step"] % self.MERGE_EVERY == 0]:
            fast, slow = [weights[i] for i in due], [states[i]["slow"] for i in due]
            torch._foreach_lerp_(slow, fast, 0.5)
            torch._foreach_copy_(fast, slow)
