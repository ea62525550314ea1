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

    tag, is_least_squares, is_off_centre = "custom", False, True

    @classmethod
    def of(cls, function: Any, y: Any, weights: np.ndarray) -> "Custom":
        plain = Numbers.fit(y, weights, "callable", 1.0)
        target, some = cls(**vars(plain), function=function), slice(None, None, len(y) // TRIED_ROWS + 1)
        labels, shares = torch.from_numpy(target.encode(y)[some]), weights[some] / weights[some].sum()
        target._check_function(labels)
        constant, loss = target._best_of_quantiles(labels, torch.from_numpy(shares))
        centre, scale = plain.moments
        return replace(
            target, moments=np.stack([centre + scale * constant, scale]), parameter=abs(loss) or 1.0
        )

    def best_constant(self, labels: Tensor, weights: np.ndarray) -> np.ndarray:
        """The weights are not used, since the loss has the user's units, and so weighs each miss itself."""
        labels = labels[:: len(labels) // TRIED_ROWS + 1]
        return self._best_of_quantiles(labels, torch.full((len(labels),), 1 / len(labels)))[0]

    def _best_of_quantiles(self, labels: Tensor, shares: Tensor) -> tuple[np.ndarray, float]:
        """The best constant answer among the labels' percentiles, and its loss."""
        constants = self.values(labels).quantile(torch.linspace(0.01, 0.99, 99), 0)
        losses = torch.stack([shares.double() @ self.errors(each, labels).double() for each in constants])
        loss, best = losses.nan_to_num(torch.inf).min(0)
        return constants[best].double().numpy(), float(loss)

    def _check_function(self, labels: Tensor) -> None:
        """In training, an answer may stray beyond the labels, so it is tried there too."""
        assert self.function
        values = self.values(labels)
        for answer in values.median(0).values, values.amin(0) - 1, values.amax(0) + 1:
            prediction, y = self._in_units(answer.requires_grad_(), labels)
            try:
                losses = self.function(prediction, y)
            except (RuntimeError, TypeError) as error:
                raise ValueError(
                    f"loss(prediction, y) must use torch's operations on tensors: {error}"
                ) from error
            _check_losses(losses, prediction)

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
        shape = torch.broadcast_shapes(answers.shape[:-1], labels.shape[:-1])
        answers, labels = answers.expand(*shape, -1), labels.expand(*shape, -1)
        are_labelled = labels[..., -self.n_outputs :].any(-1)
        prediction, y = self._in_units(answers[are_labelled], labels[are_labelled])
        losses = self.function(prediction, y) - self.function(y, y).detach().nan_to_num(0, 0, 0)
        losses = losses.mean(1) if losses.ndim == 2 else losses
        return losses.new_zeros(are_labelled.shape).index_put((are_labelled,), losses) / self.parameter

    def blend(self, each: Tensor, shares: Tensor, sharpness: Tensor | float, offsets: Tensor) -> Tensor:
        """A kernel gives a mean, which may lie some way from what the loss wants."""
        return super().blend(each, shares, sharpness, offsets) + offsets


def _check_losses(losses: Any, prediction: Tensor) -> None:
    if not isinstance(losses, Tensor) or losses.shape not in (prediction.shape, prediction.shape[:1]):
        found = f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else f"a {type(losses).__name__}"
        raise ValueError(
            f"loss(prediction, y) must give a tensor with a loss for each row, of shape "
            f"({len(prediction)},), and it gave {found}. Leave out any mean or sum."
        )
    if not losses.requires_grad:
        raise ValueError("loss(prediction, y) has no gradient. Write it in torch's operations on prediction.")
    if not (losses.isfinite().all() and torch.autograd.grad(losses.sum(), prediction)[0].isfinite().all()):
        raise ValueError(
            f"loss(prediction, y), or its gradient, is not finite for some rows of y at a prediction of "
            f"{prediction.flatten()[0].item():.3g}. Guard its logs, roots and divisions, as with clamp."
        )
