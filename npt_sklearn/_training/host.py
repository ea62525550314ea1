"""What skorch's own callbacks expect of a net, beyond the events that its loop sends."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, InputShapeSetter, ProgressBar
from torch import Tensor

from .schedule import Schedule


class CallbackHost(NeuralNet):
    """Lets callbacks monitor a loss, stop early, and score the predictions that they have cached."""

    schedule_: Schedule

    def _record_loss(self, name: str, value: float) -> None:
        self.history.record(f"{name}_best", all(value < epoch[name] for epoch in self.history[:-1]))
        self.history.record(name, value)

    def _end_epoch(self, **datasets: Any) -> None:
        """Tell the KeyboardInterrupt with which EarlyStopping stops from a real one."""
        self.on_epoch_end(self, **datasets)
        for _, callback in self.callbacks_:
            try:
                callback.on_epoch_end(self, **datasets)
            except KeyboardInterrupt:
                if not (isinstance(callback, EarlyStopping) and callback.misses_ >= callback.patience):
                    raise
                self.schedule_.stop()

    def _refuse_shape_setters(self) -> None:
        if any(isinstance(callback, InputShapeSetter) for _, callback in self.callbacks_):
            raise ValueError(
                "InputShapeSetter has no part here, since the network is built to fit the table. "
                "Remove it from skorch_callbacks."
            )

    def _announce_batches(self, n_batches: int) -> None:
        """A ProgressBar would take an epoch for one pass over the rows."""
        for _, callback in self.callbacks_:
            if isinstance(callback, ProgressBar):
                callback.batches_per_epoch = n_batches

    def _refuse_monitors_of_validation(self) -> None:
        for name, callback in self.callbacks_:
            if str(getattr(callback, "monitor", "")).startswith("valid_"):
                raise ValueError(
                    f"The callback {name} monitors {callback.monitor!r}, but no rows are held out. "
                    "Raise validation_fraction, pass X_val, or monitor 'train_loss'."
                )

    def _as_y(self, labels: Tensor) -> Tensor:
        return labels.argmax(-1) if self.module_.schema.classify else labels

    def predict(self, X: Any) -> np.ndarray:
        return self._as_y(torch.as_tensor(self.predict_proba(X))).numpy()

    def forward_iter(self, X: Any, training: bool = False, device: str = "cpu") -> Iterator[Tensor]:
        raise TypeError(
            "This net only trains. Predict with the estimator, and give scoring callbacks use_caching=True."
        )

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.module_.schema.n_outputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.module.schema.classify:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
