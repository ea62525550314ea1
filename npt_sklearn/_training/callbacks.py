"""The skorch callbacks that every fit uses."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from skorch.callbacks import Callback
from torch import Tensor
from tqdm.auto import tqdm

from .._networks.network import Network
from .._warnings import warn
from .batches import TrainingTable
from .schedule import MIN_EPOCH_STEPS

if TYPE_CHECKING:
    from .net import NPTNet

TOLERANCE = 0.01  # Later weights replace earlier ones, unless their score is worse by more than this share.
SETTLING_SHARE = 0.2  # Checks before this share of the schedule lie too close together to demand that gain.
NOISY_SHARE = 0.3  # A table is noisy while this share of the first step's loss is left.
LEAST_GAIN = 0.003  # On such a table, a check is a miss unless the mean loss has fallen by this share.
COOL_DOWN = 0.5  # After a rewind, training goes on for this share of the steps of the best weights.
PATIENCE = 2  # Training stops after this many misses in a row.


class Steering(Callback):
    """All that reacts to a check, which is the validation at the end of an epoch.

    It sets the regularisation and the length of the schedule, keeps each member's best weights, stops once no
    member still improves, and restores those weights at the end.

    A member's few held-out rows are a noisy guide, so its score is its own loss plus the ensemble's mean.
    Without validation, the best weights are the last finite ones. At the first epoch that improves no member,
    training goes back to the best weights and cools down from there, since they were taken at the full rate.
    """

    def on_train_begin(self, net: "NPTNet", **_: Any) -> None:
        self.weights_ = [p.detach().clone() for p in net.module_.parameters()]
        self.scores_ = torch.full((net.settings.n_estimators,), math.inf)
        self.steps_ = torch.zeros_like(self.scores_)  # that each member's kept weights have had
        self.scorer_best_, self.misses_ = -self.scores_, 0
        self.first_strength_, self.loss_ = net.schedule_.strength, math.inf

    def on_epoch_end(self, net: "NPTNet", **_: Any) -> None:
        schedule = net.schedule_
        if "valid_loss" in net.history[-1]:
            losses = net.history[-3:, "valid_loss"]
            schedule.follow_gap(net.task_loss_, losses[-1])
            schedule.extend_if_improving(losses[0], losses[-1], net.settings.steps_for_rows)
        else:  # Without validation, regularisation fades with the learning rate.
            schedule.strength = self.first_strength_ * schedule.cool_down
        self._keep_best(net)

    def _keep_best(self, net: "NPTNet") -> None:
        current = [p.detach() for p in net.average_.network.parameters()]
        finite = torch.stack([p.flatten(1).isfinite().all(1) for p in current]).all(0).cpu()
        epoch = net.history[-1]
        scores = _pooled(epoch.get("member_losses", [-len(net.history) / 2] * len(finite)))
        better = finite & (scores < self.scores_)
        good_enough = better | finite & (scores < (1 + TOLERANCE) * self.scores_)
        self.scores_ = scores.where(better, self.scores_)
        keep = good_enough
        if "member_scores" in epoch:
            keep = self._follow_scorer(epoch["member_scores"], finite, good_enough)
        for kept, weights in zip(self.weights_, current, strict=True):
            kept[keep] = weights[keep]
        self.steps_[keep] = net.schedule_.step
        gains = (good_enough | keep).any()
        # On a clean table, the loss may rest on a plateau while the keys still improve.
        is_noisy = epoch.get("valid_loss", 0) > NOISY_SHARE * net.history[0, "batches", 0, "train_loss"]
        has_settled = net.schedule_.progress > SETTLING_SHARE
        if net.settings.rewinds and is_noisy and has_settled and "member_scores" not in epoch:
            gains = epoch["valid_loss"] < (1 - LEAST_GAIN) * self.loss_
        self.loss_ = min(self.loss_, epoch.get("valid_loss", math.inf))
        self.misses_ = 0 if gains else self.misses_ + 1
        if self.misses_ >= PATIENCE or not finite.any():
            net.schedule_.stop()
        elif self.misses_ and net.settings.rewinds and not net.schedule_.finished:
            self._restore(net.module_)
            self._restore(net.average_.network)
            net.schedule_.rewind(round(COOL_DOWN * float(self.steps_.mean())))

    @torch.no_grad()
    def _restore(self, network: Network) -> None:
        for weights, kept in zip(network.parameters(), self.weights_, strict=True):
            weights.copy_(kept)

    def _follow_scorer(self, member_scores: list[float], finite: Tensor, by_loss: Tensor) -> Tensor:
        """Which members are at their best by `scoring`. For one that it cannot score, the loss decides."""
        scores = _pooled(member_scores)
        at_best = finite & (scores >= self.scorer_best_)
        self.scorer_best_ = scores.where(at_best, self.scorer_best_)
        return at_best | by_loss & scores.isnan()

    def on_train_end(self, net: "NPTNet", **_: Any) -> None:
        if not self.scores_.isfinite().all():
            raise ValueError(
                "Training diverged before it reached any usable weights. Lower learning_rate "
                f"(now {net.settings.learning_rate:g}), or set precision='float32'."
            )
        self._restore(net.module_)
        del self.weights_


def _pooled(of_members: list[float]) -> Tensor:
    values = torch.tensor(of_members)
    return values + values[values.isfinite()].mean()


class WarnOfTrouble(Callback):
    def on_train_end(self, net: "NPTNet", X: TrainingTable, **_: Any) -> None:
        # An outlier among the targets raises the loss of its batch, which is no sign of divergence.
        losses = np.array([np.median(epoch) for epoch in net.history[:, "batches", :, "train_loss"]])
        untrained = max(1.0, net.history[0, "batches", 0, "train_loss"], X.rows.labels.abs().nanmean().item())
        if not np.isfinite(net.history[:, "train_loss"]).all() or losses.max() > 10 * untrained:
            warn(
                "Training diverged, and the best finite weights were kept. Lower learning_rate "
                f"(now {net.settings.learning_rate:g}).",
                ConvergenceWarning,
            )
        enough_steps = min(2 * MIN_EPOCH_STEPS, net.schedule_.planned_steps)
        if net.schedule_.step < enough_steps and not net.schedule_.stopped:
            warn(
                f"max_time={net.settings.max_time} left room for only {net.schedule_.step} training steps, "
                "too few to learn from. Raise it.",
                ConvergenceWarning,
            )


class Progress(Callback):
    """One bar for the whole fit."""

    def on_train_begin(self, net: "NPTNet", **_: Any) -> None:
        layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        self.bar_ = tqdm(total=100, desc="Training", bar_format=layout)

    def on_batch_end(self, net: "NPTNet", **_: Any) -> None:
        self.bar_.update(int(100 * net.schedule_.progress) - self.bar_.n)

    def on_epoch_end(self, net: "NPTNet", **_: Any) -> None:
        epoch = net.history[-1]
        self.bar_.set_postfix({key: epoch[key] for key in ("train_loss", "valid_loss") if key in epoch})

    def on_train_end(self, net: "NPTNet", **_: Any) -> None:
        self.bar_.update(100 - self.bar_.n)

    def close(self) -> None:
        if bar := self.__dict__.pop("bar_", None):
            bar.close()
