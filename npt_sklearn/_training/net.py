"""The skorch net that trains an ensemble."""

import copy
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.utils import Tags
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, EpochTimer, InputShapeSetter, ProgressBar
from torch import Tensor

from .._hardware import Hardware
from .._networks.network import Network
from .._plan import Plan
from .._settings import Settings
from .._targets.target import Target
from .._threads import in_threads, n_threads
from ..nn._layers import drawing_from
from .batches import TrainingTable, draw_batches
from .callbacks import Progress, Steering, WarnOfTrouble
from .masking import MaskedBatch, mask_batch
from .objectives import LambdaLoss, quantile_loss
from .optimisers import WeightAverage, make_optimiser
from .schedule import SIDE_TASK_PERIOD, Schedule
from .validation import Validation

CLOSING_RATE = 0.25  # of the learning rate


class NPTNet(NeuralNet):
    """A skorch net whose epoch is a run of masked steps, then one validation.

    Callbacks get the usual events. A batch is ``(inputs, labels)``, where labels are class codes or scaled
    targets, and ``y_pred`` holds probabilities or scaled targets. Validation scores `average_`, a running
    average of the weights in `module_`.
    """

    def __init__(
        self, module: Network, settings: Settings, criterion: Any = LambdaLoss, **kwargs: Any
    ) -> None:
        shown = {"lr": settings.learning_rate, "batch_size": settings.batch_size}
        super().__init__(module, criterion, **{"device": str(module.device)} | shown | kwargs)
        self.settings = settings

    @property
    def target(self) -> Target:
        return self.module.schema.target

    def get_default_callbacks(self) -> list[tuple[str, Callback]]:
        callbacks = [("epoch_timer", EpochTimer()), ("steering", Steering()), ("warn", WarnOfTrouble())]
        return [*callbacks, ("progress", Progress())] if self.verbose else callbacks

    def initialize_optimizer(self) -> "NPTNet":
        self.optimizer_ = make_optimiser(self.module_, self.settings)
        return self

    def train(
        self,
        table: TrainingTable,
        validation: Validation | None,
        schedule: Schedule,
        generator: torch.Generator | None,
    ) -> None:
        """Run the whole schedule. This stands in for skorch's `fit`, which swallows Ctrl-C."""
        self.prepare(table, schedule, generator)
        self._check_callbacks(has_validation=validation is not None)
        try:
            with drawing_from(generator):
                self.notify("on_train_begin", X=table, y=None)
                self.fit_loop(table, validation=validation)
            self.notify("on_train_end", X=table, y=None)
        finally:
            for bar in self._callbacks_of(Progress):
                bar.close()
        self.module_.eval().zero_grad()
        self.optimizer_.state.clear()
        del self.average_, self.batches_

    def close(self, table: TrainingTable, plan: Plan) -> int:
        """The closing steps: a short run that includes the held-out rows. It returns their number."""
        settings, kept_steps = self.settings, float(self._callbacks_of(Steering)[0].steps_.mean())
        n_steps = plan.closing_steps(kept_steps)
        n_steps = min(n_steps, settings.max_steps - self.schedule_.step)
        if n_steps < 1:
            return 0
        rate = CLOSING_RATE * settings.learning_rate
        settings = replace(settings, learning_rate=rate, planned_steps=n_steps)
        self.module_.quantile_head.requires_grad_(False)  # it has been calibrated
        schedule = Schedule(n_steps, n_steps)
        schedule.strength = self.schedule_.strength
        NPTNet(self.module_, settings, verbose=0).train(
            table.with_held_out_rows(), None, schedule, self.generator_
        )
        return n_steps

    def appended_to(self, earlier: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The estimator's `history_`: that of earlier fits, and this one's epochs numbered on from there."""
        done = earlier[-1] if earlier else {"epoch": 0, "step": 0}
        keys = ("epoch", "step", "train_loss", "valid_loss", "dur")
        epochs = [{key: epoch[key] for key in keys if key in epoch} for epoch in self.history]
        return earlier + [each | {key: each[key] + done[key] for key in ("epoch", "step")} for each in epochs]

    def prepare(self, table: TrainingTable, schedule: Schedule, generator: torch.Generator | None) -> None:
        self.initialize()
        self.hardware_ = Hardware(torch.device(self.device), self.settings.precision)
        self.schedule_, self.average_ = schedule, WeightAverage(self.module_)
        self.generator_, self.batches_ = generator, self._masked_batches(table, generator)

    def _masked_batches(
        self, table: TrainingTable, generator: torch.Generator | None
    ) -> Iterator[MaskedBatch]:
        network, settings = self.module_, self.settings
        for index in draw_batches(table, network, settings.batch_size, generator):
            rates = self.schedule_.rates(settings)
            yield mask_batch(table, index, network, settings, generator, rates, self._trains_side_tasks())

    def _trains_side_tasks(self) -> bool:
        """Whether this step trains the quantiles, and any peers, which would cost "compact" a fifth."""
        return self.schedule_.step % SIDE_TASK_PERIOD == 1 or not self.module_.scores_context

    def __getstate__(self) -> dict[str, Any]:
        """For a Checkpoint that pickles the net in mid-fit, when it holds a running generator."""
        running = "batches_", "generator_"
        return {name: value for name, value in super().__getstate__().items() if name not in running}

    def fit_loop(self, X: TrainingTable, y: None = None, validation: Validation | None = None) -> "NPTNet":
        # A callback may have loaded the history of an earlier fit.
        self.earlier_steps_ = self.history[-1, "step"] if self.history else 0
        datasets = {"dataset_train": X, "dataset_valid": validation}
        while not self.schedule_.finished:
            for bar in self._callbacks_of(ProgressBar):  # it would take an epoch for one pass over the rows
                bar.batches_per_epoch = self.schedule_.steps_in_next_epoch() + (validation is not None)
            self.notify("on_epoch_begin", **datasets)
            self._train_epoch(X)
            if validation is not None:
                self._validate(validation)
            self._end_epoch(**datasets)
        return self

    def train_step(self, batch: tuple[MaskedBatch, Tensor], **fit_params: Any) -> dict[str, Any]:
        """One step. The schedule multiplies the optimiser's rate, so a user's LRScheduler still counts."""
        groups, decay_scale = self.optimizer_.param_groups, self.schedule_.rates(self.settings).decay_scale
        given = [{name: group[name] for name in ("lr", "weight_decay")} for group in groups]
        for group in groups:
            group["lr"] *= self.schedule_.rate_factor
            group["weight_decay"] *= decay_scale
        step = super().train_step(batch, **fit_params)
        for group, rates in zip(groups, given, strict=True):
            group.update(rates)
        self.average_.update(self.schedule_)
        return step

    def train_step_single(self, batch: tuple[MaskedBatch, Tensor], **_: Any) -> dict[str, Any]:
        masked, network = batch[0], self.module_
        if not network.training:
            network.train()
        pieces = network.pieces(len(masked.truth), n_threads())
        if len(pieces) == 1:
            objective, *results = self._objective(masked)
            objective.sum().backward()
        else:
            results = self._backward_in_pieces(masked, pieces)
        loss, task_loss, scores = results
        y_pred = self.target.average(scores) if self.callbacks else None
        return {"loss": loss.mean(), "task_loss": task_loss.mean(), "y_pred": y_pred}

    def _objective(self, masked: MaskedBatch) -> list[Tensor]:
        """For each member: what it minimises, its λ loss, the term that validation scores, and its scores."""
        network = self.module_
        with self.hardware_.autocast():
            output = network(masked.inputs)
            feature_weight = self.schedule_.rates(self.settings).feature_weight
            losses = self.criterion_(network, output, masked, feature_weight)
            objective = losses.total
            learns_quantiles = network.has_quantiles and network.quantile_head.weight.requires_grad
            if learns_quantiles and self._trains_side_tasks():
                # Unlike the main loss, the pinball's gradient stays large as errors shrink. So it is scaled.
                pinball = quantile_loss(network, output, masked.truth, masked.label_weights)
                objective = objective + pinball * losses.task.detach().sqrt()
        return [objective, losses.total.detach(), losses.task.detach(), output.scores.detach()]

    def _backward_in_pieces(self, masked: MaskedBatch, pieces: list[slice]) -> list[Tensor]:
        """A thread takes each piece, with its own random numbers. The gradients are summed in one order."""
        weights = [weight for weight in self.module_.parameters() if weight.requires_grad]
        seeds = torch.randint(2**62, (len(pieces),), generator=self.generator_).tolist()
        row_weights = masked.label_weights if self.target.n_outputs else masked.row_weights

        def backward(number: int) -> tuple[Any, ...]:
            share = row_weights[:, pieces[number]].sum(1) / row_weights.sum(1).clamp(min=1e-20)
            with drawing_from(torch.Generator().manual_seed(seeds[number])):
                objective, loss, task_loss, scores = self._objective(masked.piece(pieces[number]))
            gradients = torch.autograd.grad((objective * share).sum(), weights, allow_unused=True)
            return gradients, loss * share, task_loss * share, scores

        gradients, losses, task_losses, scores = zip(*in_threads(backward, range(len(pieces))), strict=True)
        for weight, first, *others in zip(weights, *gradients, strict=True):
            weight.grad = None if first is None else sum(others, first).contiguous()
        return [torch.stack(losses).sum(0), torch.stack(task_losses).sum(0), torch.cat(scores, 1)]

    def _train_epoch(self, table: TrainingTable) -> None:
        # One tensor holds the losses. A small one for each step would fragment the heap, by up to a gigabyte.
        losses, some_unlabelled = table.weights.new_empty(2, 0), not table.rows.labelled.all()
        for _ in self.schedule_.epoch():
            masked = next(self.batches_)
            batch = masked, self.target.as_y(masked.truth.labels)
            self.notify("on_batch_begin", batch=batch, training=True)
            step = self.train_step(batch)
            losses = torch.cat([losses, torch.stack([step["loss"], step["task_loss"]])[:, None]], 1)
            self.history.record_batch("train_batch_size", len(masked.truth))
            if self.callbacks and some_unlabelled:  # a user's callback cannot score a row that has no label
                labelled = masked.truth.labelled
                batch, step = (masked, batch[1][labelled]), step | {"y_pred": step["y_pred"][labelled]}
            self.notify("on_batch_end", batch=batch, training=True, **step)
        # The epoch's one sync with the device.
        values, task_values = losses.tolist()
        for entry, value in zip(self.history[-1]["batches"], values, strict=True):
            entry["train_loss"] = value
        self.history.record("train_batch_count", len(values))
        self.history.record("step", self.earlier_steps_ + self.schedule_.step)
        self.task_loss_ = float(np.mean(task_values[len(values) // 2 :]))
        self._record_loss("train_loss", float(np.mean(values)))

    def _validate(self, validation: Validation) -> None:
        began, held = time.monotonic(), validation.weights > 0
        batch = validation.rows, self.target.as_y(validation.truth.labels[held])
        self.notify("on_batch_begin", batch=batch, training=False)
        with self.hardware_.autocast():
            output, _ = validation.predict(self.average_.network)
            losses = validation.losses(self.average_.network, output)
        loss = losses[held.any(1)].mean()
        self.history.record_batch("valid_loss", loss.item())
        self.history.record_batch("valid_batch_size", len(batch[1]))
        y_pred = self.target.answers(output.scores[held])
        self.notify("on_batch_end", batch=batch, training=False, loss=loss, y_pred=y_pred)
        self.history.record("valid_batch_count", 1)
        self.history.record("member_losses", losses.tolist())
        if validation.scoring:
            self.history.record("member_scores", validation.scoring(validation, output.scores))
        self._record_loss("valid_loss", loss.item())
        self.schedule_.validation_seconds = time.monotonic() - began

    # The rest is what skorch's own callbacks expect of a net, to monitor, stop early and score.

    def _callbacks_of(self, kind: type) -> list[Any]:
        return [callback for _, callback in self.callbacks_ if isinstance(callback, kind)]

    def _check_callbacks(self, has_validation: bool) -> None:
        if self._callbacks_of(InputShapeSetter):
            raise ValueError(
                "InputShapeSetter has no part here, since the network is built to fit the table. "
                "Remove it from skorch_callbacks."
            )
        for name, callback in self.callbacks_:
            if not has_validation and str(getattr(callback, "monitor", "")).startswith("valid_"):
                raise ValueError(
                    f"The callback {name} monitors {callback.monitor!r}, but no rows are held out. "
                    "Raise validation_fraction, pass X_val, or monitor 'train_loss'."
                )

    def _record_loss(self, name: str, value: float) -> None:
        self.history.record(f"{name}_best", all(value < epoch[name] for epoch in self.history[:-1]))
        self.history.record(name, value)

    def _end_epoch(self, **datasets: Any) -> None:
        """EarlyStopping stops by raising KeyboardInterrupt. A real one must still reach the caller."""
        self.on_epoch_end(self, **datasets)
        for _, callback in self.callbacks_:
            try:
                callback.on_epoch_end(self, **datasets)
            except KeyboardInterrupt:
                if not (isinstance(callback, EarlyStopping) and callback.misses_ >= callback.patience):
                    raise
                self.schedule_.stop()

    def predict(self, X: Any) -> np.ndarray:
        return self.target.as_y(torch.as_tensor(self.predict_proba(X))).numpy()

    def forward_iter(self, X: Any, training: bool = False, device: str = "cpu") -> Iterator[Tensor]:
        raise TypeError(
            "This net only trains. Predict with the estimator, and give scoring callbacks use_caching=True."
        )

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.module_.schema.n_outputs)

    def __sklearn_tags__(self) -> Tags:
        return self.target.with_tags(super().__sklearn_tags__())


def copied_callbacks(callbacks: Any) -> list[Any]:
    """A fit changes its callbacks, so it gets copies: shallow ones, since a logger may hold an open file."""
    return [
        (entry[0], copy.copy(entry[1])) if isinstance(entry, tuple | list) else copy.copy(entry)
        for entry in callbacks or []
    ]
