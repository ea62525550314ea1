"""How the weights are updated: Muon, AdamW, the paper's LAMB with Lookahead, and a running average."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._networks.network import Network
from .._settings import Settings
from .schedule import Schedule

MOMENTUM = 0.9
STRETCHES = (1.688, 1.62, 1.467)  # with these, three iterations take [0.05, 1] into [0.62, 1]
UPDATE_SIZE = 0.2  # the root mean square of an update, about AdamW's, so that both can share one rate
AVERAGED_SHARE = 0.15  # the average spans this share of the steps so far, and less as the rate falls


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


class Muon(torch.optim.AdamW):
    """Orthogonalised Nesterov momentum for the groups marked "hidden", and AdamW for the others."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()  # skorch runs the backward pass in here
        with torch.no_grad():
            for group in self.param_groups:
                if group.get("hidden"):
                    self._update(group)
        super().step()
        return loss

    def _update(self, group: dict[str, Any]) -> None:
        """Matrices of one shape go through together. Their gradients are used up, so AdamW skips them."""
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for (members, *sides), weights in by_shape.items():
            gradients, state = torch.cat([weight.grad for weight in weights]), self.state[weights[0]]
            if len(state.get("momentum", ())) != len(gradients):  # at first, or when a callback freezes some
                state.update(step=0, momentum=torch.zeros_like(gradients))
            state["momentum"].lerp_(gradients, 1 - MOMENTUM)
            updates = orthogonalise(gradients.lerp_(state["momentum"], MOMENTUM)).split(members)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, updates, alpha=-group["lr"] * UPDATE_SIZE * max(sides) ** 0.5)
            for weight in weights:
                weight.grad = None


def orthogonalise(x: Tensor) -> Tensor:
    """Bring the singular values of each matrix in (matrices, rows, columns) near to 1.

    Each Newton-Schulz iteration maps a value s to 1.5 t - 0.5 t³, where t is s times a stretch.
    """
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp_(min=1e-20)
    gram = torch.bmm(x, x.mT)
    # The Gram matrix bounds the largest singular value more tightly, which saves an iteration.
    bound = torch.linalg.matrix_norm(gram, keepdim=True).clamp_(min=1e-20)
    x, gram = x.mul_(bound.rsqrt()), gram.div_(bound)
    for iteration, stretch in enumerate(STRETCHES):
        gram = torch.bmm(x, x.mT) if iteration else gram
        x = torch.baddbmm(x, gram, x, beta=1.5 * stretch, alpha=-0.5 * stretch**3)
    return x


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
                    self._move(weights, self._directions(weights, group["weight_decay"]), group["lr"])
                    self._look_ahead(weights)
        return loss

    def _directions(self, weights: list[Any], decay: float) -> Sequence[Tensor]:
        """Adam's, with the decay. Each operation takes all tensors at once, since a GPU pays for a launch."""
        for weight in weights:
            if not (state := self.state[weight]):
                zeros = torch.zeros_like(weight)
                state.update(step=0, mean=zeros, square=zeros.clone(), slow=weight.clone())
            state["step"] += 1
        means, squares = ([self.state[weight][name] for weight in weights] for name in ("mean", "square"))
        gradients = torch._foreach_clamp_min([weight.grad for weight in weights], -1)
        torch._foreach_clamp_max_(gradients, 1)
        torch._foreach_lerp_(means, gradients, 1 - self.BETAS[0])
        torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - self.BETAS[1])
        deviations = torch._foreach_add(torch._foreach_sqrt(squares), self.EPSILON)
        return torch._foreach_add(torch._foreach_div(means, deviations), weights, alpha=decay)

    def _move(self, weights: list[Tensor], directions: Sequence[Tensor], rate: float) -> None:
        """By a share of its own norm, for each member's part of each tensor."""
        parts = [part for weight in weights for part in weight.detach()]
        updates = [part for direction in directions for part in direction]
        norms = torch.stack(torch._foreach_norm(parts)).clamp(max=self.MAX_WEIGHT_NORM)
        update_norms = torch.stack(torch._foreach_norm(updates))
        trust_ratios = torch.where((norms > 0) & (update_norms > 0), norms / update_norms, 1.0)
        torch._foreach_addcmul_(parts, updates, trust_ratios.unbind(), value=-rate)

    def _look_ahead(self, weights: list[Tensor]) -> None:
        for weight in weights:
            if self.state[weight]["step"] % self.MERGE_EVERY == 0:
                weight.copy_(self.state[weight]["slow"].lerp_(weight, 0.5))


class WeightAverage:
    def __init__(self, trained: Network) -> None:
        self.network = copy.deepcopy(trained).requires_grad_(False)
        self._means: list[Tensor] = list(self.network.parameters())
        self._weights: list[Tensor] = list(trained.parameters())
        self._trained = trained

    @torch.no_grad()
    def update(self, schedule: Schedule) -> None:
        if schedule.step == 0:  # a callback may have loaded another state since the copy was made
            self.network.load_state_dict(self._trained.state_dict())
        window = 1 + AVERAGED_SHARE * schedule.step * schedule.cool_down
        torch._foreach_lerp_(self._means, self._weights, 1 / window)
