"""The skorch net that trains an ensemble."""

import copy
import math
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from skorch.callbacks import Callback, EpochTimer
from torch import Tensor

from .._hardware import Hardware
from .._regions import rows_kept
from .._settings import Settings
from ..nn._layers import drawing_from
from ..nn._network import Network
from .batches import draw_batches
from .callbacks import KeepBest, Progress
from .host import CallbackHost
from .losses import MaskedLoss, quantile_loss
from .masking import Task, draw_task
from .optimisers import make_optimiser
from .schedule import WARM_UP_STEPS, Schedule
from .table import TrainingTable
from .validation import Validation

AVERAGED_SHARE = 0.15  # of the steps so far. The window closes as the rate falls, and noise with it


class NPTNet(CallbackHost):
    """A skorch net whose epoch is a run of masked steps, then one validation.

    Callbacks get the usual events. A batch is ``(inputs, labels)``, where labels are class codes or z-scores,
    and ``y_pred`` holds probabilities or z-scores. Validation scores `averaged_`, a running average of the
    weights in `module_`.
    """

    def __init__(
        self, module: Network, settings: Settings, criterion: Any = MaskedLoss, **kwargs: Any
    ) -> None:
        shown_to_callbacks = {"lr": settings.learning_rate, "batch_size": settings.batch_size}
        super().__init__(module, criterion, **(shown_to_callbacks | kwargs))
        self.settings = settings

    def get_default_callbacks(self) -> list[tuple[str, Callback]]:
        callbacks = [("epoch_timer", EpochTimer()), ("keep_best", KeepBest())]
        return [*callbacks, ("progress", Progress())] if self.verbose else callbacks

    def initialize_optimizer(self, triggered_directly: None = None) -> "NPTNet":
        self.optimizer_ = make_optimiser(self.module_, self.settings)
        return self

    def train(self, table: TrainingTable, generator: torch.Generator | None, deadline: float | None) -> None:
        """Run the whole schedule. This stands in for skorch's `fit`, which swallows Ctrl-C."""
        self.prepare(table, generator, deadline)
        self.validation_ = Validation(table, self.settings, generator) if table.held_out.any() else None
        try:
            with drawing_from(generator):
                self.notify("on_train_begin", X=table, y=None)
                self.fit_loop(table)
            self.notify("on_train_end", X=table, y=None)
        finally:
            for _, callback in self.callbacks_:
                if isinstance(callback, Progress):
                    callback.close()
        self._warn_of_trouble()
        self.module_.eval().zero_grad()
        self.optimizer_.state.clear()
        del self.averaged_, self.pairs_, self.tasks_

    def prepare(
        self, table: TrainingTable, generator: torch.Generator | None, deadline: float | None
    ) -> None:
        self.initialize()
        self.hardware_ = Hardware(torch.device(self.device), self.settings.precision)
        self.stopped_ = False
        # Past skorch's __setattr__, which would take the copy for one more module to train.
        self.__dict__["averaged_"] = copy.deepcopy(self.module_).requires_grad_(False)
        self.pairs_ = list(zip(self.averaged_.parameters(), self.module_.parameters(), strict=True))
        self.schedule_ = Schedule(self.settings.max_steps, deadline)
        self.tasks_ = self._draw_tasks(table, generator)

    def _draw_tasks(self, table: TrainingTable, generator: torch.Generator | None) -> Iterator[Task]:
        network, settings, scarcity = self.module_, self.settings, table.scarcity()
        for index in draw_batches(table, network, settings.batch_size, generator):
            yield draw_task(
                table, index, network, settings, generator, scarcity * self.schedule_.scarcity_factor
            )

    def __getstate__(self) -> dict[str, Any]:
        """For a Checkpoint that pickles the net in mid-fit, when it holds a running generator."""
        return {name: value for name, value in super().__getstate__().items() if name != "tasks_"}

    def fit_loop(self, X: TrainingTable, y: None = None, **_: Any) -> "NPTNet":
        if self.validation_ is None:
            self._refuse_monitors_of_validation()
        if self.schedule_.deadline is not None:
            self._reserve_time(X)
        # A callback may have loaded the history of an earlier fit.
        self.earlier_steps_ = self.history[-1, "step"] if self.history else 0
        datasets = {"dataset_train": X, "dataset_valid": self.validation_}
        while self.schedule_.progress < 1 and not self.stopped_:
            self.notify("on_epoch_begin", **datasets)
            self._train_epoch(X)
            if self.validation_ is not None:
                self._validate(self.validation_)
            self._end_epoch(**datasets)
        return self

    def train_step(self, batch: tuple[Task, Tensor], **fit_params: Any) -> dict[str, Any]:
        """One step. The schedule multiplies the optimiser's rate, so a user's LRScheduler still counts."""
        rates = [group["lr"] for group in self.optimizer_.param_groups]
        for group in self.optimizer_.param_groups:
            group["lr"] *= self.schedule_.rate_factor
        step = super().train_step(batch, **fit_params)
        for group, rate in zip(self.optimizer_.param_groups, rates, strict=True):
            group["lr"] = rate
        with torch.no_grad():
            pull = 1 / (1 + AVERAGED_SHARE * self.schedule_.step * self.schedule_.rate_factor)
            for mean, weights in self.pairs_:
                mean.lerp_(weights, pull)
        return step

    def train_step_single(self, batch: tuple[Task, Tensor], **_: Any) -> dict[str, Any]:
        task, network = batch[0], self.module_
        if not network.training:
            network.train()
        with self.hardware_.autocast():
            output = network(task.batch)
            feature_weight = self.settings.feature_loss_weight * self.schedule_.feature_factor
            losses = self.criterion_(network, output, task, feature_weight)
            total = losses.sum()  # a sum, so that a member's gradient does not depend on how many there are
            if network.has_quantiles:
                total = total + quantile_loss(network, output, task.truth, task.label_weights).sum()
        total.backward()
        return {"loss": losses.detach().mean(), "y_pred": network.average(output.labels.detach())}

    def _train_epoch(self, table: TrainingTable) -> None:
        losses, some_unlabelled = [], not table.rows.labelled.all()
        for _ in self.schedule_.epoch():
            task = next(self.tasks_)
            batch = task, self._as_y(task.truth.labels)
            self.notify("on_batch_begin", batch=batch, training=True)
            step = self.train_step(batch)
            losses.append(step["loss"])
            self.history.record_batch("train_batch_size", len(task.truth))
            if self.callbacks and some_unlabelled:  # a user's callback cannot score a row that has no label
                labelled = task.truth.labelled
                batch, step = (task, batch[1][labelled]), step | {"y_pred": step["y_pred"][labelled]}
            self.notify("on_batch_end", batch=batch, training=True, **step)
        values = torch.stack(losses).tolist()  # the epoch's one sync with the device
        for entry, value in zip(self.history[-1]["batches"], values, strict=True):
            entry["train_loss"] = value
        self.history.record("train_batch_count", len(values))
        self.history.record("step", self.earlier_steps_ + self.schedule_.step)
        self._record_loss("train_loss", float(np.mean(values)))

    def _validate(self, validation: Validation) -> None:
        began, held = time.monotonic(), validation.weights > 0
        batch = validation.rows, self._as_y(validation.truth.labels[held])
        self.notify("on_batch_begin", batch=batch, training=False)
        with self.hardware_.autocast():
            output = validation.predict(self.averaged_)
            losses = validation.losses(self.averaged_, output)
        loss = losses[held.any(1)].mean()
        self.history.record_batch("valid_loss", loss.item())
        self.history.record_batch("valid_batch_size", len(batch[1]))
        y_pred = self.module_.average(output.labels[held][None])
        self.notify("on_batch_end", batch=batch, training=False, loss=loss, y_pred=y_pred)
        self.history.record("valid_batch_count", 1)
        self.history.record("member_losses", losses.tolist())
        self._record_loss("valid_loss", loss.item())
        self.schedule_.validation_seconds = time.monotonic() - began

    @torch.no_grad()
    def _reserve_time(self, table: TrainingTable) -> None:
        """Estimate the time of a validation and of encoding the context, from a trial on a few rows."""
        trial = torch.arange(min(len(table), 512), device=self.device)
        began = time.monotonic()
        with self.hardware_.autocast():
            context = self.averaged_.eval().encode_context(table.rows[trial], table.weights_of(trial).log())
        context[0].sum().item()  # waits for the device
        per_row = (time.monotonic() - began) / len(trial)
        if self.validation_ is not None:
            self.schedule_.validation_seconds = 2 * per_row * len(self.validation_.context)
        n_encoded = rows_kept(self.module_, len(table), self.settings.max_context)
        if n_encoded > len(table):  # to place the rows in regions, each is encoded once more
            n_encoded += len(table)
        self.schedule_.closing_seconds = per_row * n_encoded + self.schedule_.validation_seconds

    def _warn_of_trouble(self) -> None:
        losses = self.history[:, "train_loss"]
        first = max(self.history[0, "batches", 0, "train_loss"], 1.0)
        if not all(math.isfinite(loss) for loss in losses) or max(losses) > 10 * first:
            warnings.warn(
                "Training diverged, and the best finite weights were kept. Lower learning_rate "
                f"(now {self.settings.learning_rate:g}).",
                ConvergenceWarning,
                stacklevel=2,
            )
        if self.schedule_.step < min(WARM_UP_STEPS, self.settings.max_steps) and not self.stopped_:
            warnings.warn(
                f"max_time={self.settings.max_time} left room for only {self.schedule_.step} training steps, "
                "too few to learn from. Raise it.",
                ConvergenceWarning,
                stacklevel=2,
            )
