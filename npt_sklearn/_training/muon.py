"""Muon (Jordan et al., 2024) for an ensemble's stacked matrices, which torch's own does not take."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
STRETCHES = (1.688, 1.62, 1.467)  # with these, three iterations take [0.05, 1] into [0.62, 1]
UPDATE_SIZE = 0.2  # the root mean square of an update, about AdamW's, so that both can share one rate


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
