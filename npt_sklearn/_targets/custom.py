"""Numbers that are learnt by a loss of the user's own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._saved import saved
from .numbers import Numbers

TRIED_ROWS = 10_000


@saved
@dataclass(frozen=True, eq=False)
class Custom(Numbers):
    """Its labels have three parts: the scaled numbers, and each one's centre and scale in the user's units.

    Its `parameter` is the loss of the best constant answer, by which every loss is divided.
    """

    function: Callable[[Tensor, Tensor], Tensor] | None = field(default=None, metadata={"saved": False})

    tag, is_least_squares = "custom", False

    @classmethod
    def of(cls, function: Any, y: Any, weights: np.ndarray) -> "Custom":
        plain = Numbers.fit(y, weights, "callable", 1.0)
        target, some = cls(**vars(plain), function=function), slice(None, None, len(y) // TRIED_ROWS + 1)
        labels, shares = (
            torch.from_numpy(target.encode(y)[some]),
            torch.from_numpy(weights[some] / weights[some].sum()),
        )
        constants = labels[:, : target.n_outputs].quantile(torch.linspace(0.01, 0.99, 99), 0)
        target._check_function(constants[49].clone().requires_grad_(), labels)
        losses = torch.stack(
            [shares @ target.errors(each, labels).double() for each in constants]
        ).nan_to_num(torch.inf)
        centre = plain.moments[0] + plain.moments[1] * constants[losses.argmin()].numpy()
        return replace(
            target, moments=np.stack([centre, plain.moments[1]]), parameter=abs(float(losses.min())) or 1.0
        )

    def _check_function(self, answer: Tensor, labels: Tensor) -> None:
        assert self.function
        prediction, y = self._in_units(answer, labels)
        losses = self.function(prediction, y)
        if not isinstance(losses, Tensor) or losses.shape not in (y.shape, y.shape[:1]):
            found = (
                f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else f"a {type(losses).__name__}"
            )
            raise ValueError(
                f"loss(prediction, y) must give a tensor with a loss for each row, of shape ({len(y)},), and it gave "
                f"{found}. Leave out any mean or sum."
            )
        if not losses.requires_grad:
            raise ValueError(
                "loss(prediction, y) has no gradient. Write it in torch's operations on prediction."
            )
        if not (losses.isfinite().all() and torch.autograd.grad(losses.sum(), answer)[0].isfinite().all()):
            raise ValueError(
                "loss(prediction, y), or its gradient, is not finite for some rows of y, with their median as the "
                "prediction. Guard its logs, roots and divisions, as with clamp."
            )

    @property
    def n_labels(self) -> int:
        return 3 * self.n_outputs

    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        labels = super().encode(y, name)
        centre, scale = np.ldexp(self.moments, self.exponents)
        return np.hstack([labels, np.tile(np.r_[centre, scale], (len(labels), 1))]).astype(np.float32)

    def rebased(self, labels: Tensor, centres: Tensor, scales: Tensor, scaled: Tensor) -> Tensor:
        _, centre, scale = labels.chunk(3, -1)
        return torch.cat([scaled, centre + scale * centres, scale * scales], -1).float()

    def values(self, labels: Any) -> Any:
        return labels[..., : self.n_outputs]

    def values_without(self, labels: Tensor, effects: Tensor, mean_value: Tensor) -> Tensor:
        return self.values(labels) - effects

    def _in_units(self, answers: Tensor, labels: Tensor) -> list[Tensor]:
        """The predictions and y, each with one axis of rows."""
        answers, values, centre, scale = torch.broadcast_tensors(answers, *labels.chunk(3, -1))
        shape = (-1,) if self.flat else (-1, self.n_outputs)
        return [(centre + scale * each).reshape(shape) for each in (answers, values)]

    def errors(self, answers: Tensor, labels: Tensor) -> Tensor:
        """The loss beyond that of a perfect answer. Rows without labels have a scale of 0, and get none."""
        assert self.function
        answers, labels = (
            each.expand(*torch.broadcast_shapes(answers.shape[:-1], labels.shape[:-1]), -1)
            for each in (answers, labels)
        )
        are_labelled = labels[..., -self.n_outputs :].any(-1)
        prediction, y = self._in_units(answers[are_labelled], labels[are_labelled])
        losses = self.function(prediction, y) - self.function(y, y).detach().nan_to_num(0, 0, 0)
        losses = losses.mean(1) if losses.ndim == 2 else losses
        return losses.new_zeros(are_labelled.shape).index_put((are_labelled,), losses) / self.parameter

    def blend(self, each: Tensor, shares: Tensor, sharpness: Tensor | float, offsets: Tensor) -> Tensor:
        """A kernel gives a mean, which may lie some way from what the loss wants."""
        return super().blend(each, shares, sharpness, offsets) + offsets
