"""NPTRegressor."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .._model.calibration import check_levels
from .._model.model import FittedModel
from .._table.inputs import FitInputs
from .._targets import LOSSES
from .._targets.custom import Custom
from .._targets.numbers import Numbers
from .._warnings import unchangeable, warn
from .parameters import documented
from .supervised import SupervisedNPT


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class NPTRegressor(RegressorMixin, SupervisedNPT):
    """A Non-Parametric Transformer that predicts one or several numbers by attending to other rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> NPTRegressor(max_steps=50, random_state=0).fit(X, y).predict(X[:3], quantiles=[0.05, 0.95]).shape
    (3, 2)
    """

    loss: str | Callable[[Tensor, Tensor], Tensor] = "squared_error"
    tweedie_power: float = 1.5
    quantile: float | None = None
    offset_feature: Any = None

    _targets = Numbers

    def predict(self, X: Any, quantiles: Any = None) -> np.ndarray:
        """The expected target of each row, or its quantiles.

        Parameters
        ----------
        X : table
            Rows with the columns of `fit`.
        quantiles : list of float, optional
            Levels strictly between 0 and 1. The answers never cross. A level that is further out than the
            held-out rows can show gets the answer of the outermost one that they can.

        Returns
        -------
        ndarray
            Shaped as `y` was, with one more last axis for `quantiles`. No answer or quantile has a sign
            that the training targets never had, or passes an end of their range on which many of them lie.
        """
        if quantiles is None:
            return self._decode(self._ask(X, FittedModel.predict))
        check_is_fitted(self)
        found = self._decode(self._ask(X, partial(FittedModel.quantiles, levels=self._levels(quantiles))))
        return found.round() if self._numbers.is_count else found

    def to_onnx(self, path: str | os.PathLike[str], X: Any = None, quantiles: Any = None) -> None:
        """Write the model as one ONNX file, with the output `prediction`, of shape (rows, targets).

        The file holds the training rows, rescaled, so share it only with those who may see them.

        Parameters
        ----------
        path : str or Path
            The file to write.
        X : table, optional
            Needed if the model reads IDs, of which it keeps only hashes: the file lists those in this table.
        quantiles : list of float, optional
            The levels of one more output, `quantiles`, of shape (rows, targets, levels).
        """
        check_is_fitted(self)
        self._to_onnx(path, X, None if quantiles is None else self._levels(quantiles))

    def _levels(self, quantiles: Any) -> np.ndarray:
        if self._model.calibration.scores is None:
            warn(
                "These quantiles are not calibrated, and are probably too narrow, because no rows were held "
                "out. Fit with validation_fraction above 0, or pass X_val.",
                UserWarning,
            )
        return check_levels(quantiles)

    def _target(self, inputs: FitInputs, earlier: FittedModel | None) -> Numbers:
        target = self._continued() if earlier else self._fresh(inputs)
        target = target.admitting(inputs.y)
        return target if inputs.y_val is None else target.admitting(inputs.y_val, "y_val")

    def _fresh(self, inputs: FitInputs) -> Numbers:
        if callable(self.loss):
            return Custom.of(self.loss, inputs.y, inputs.relative_weights)
        kind = LOSSES[self.loss]
        return kind.fit(inputs.y, inputs.weights, self.loss, kind.parameter_in(self._own_params()))

    def _continued(self) -> Numbers:
        target, loss = self._numbers, self.loss
        if callable(loss) and isinstance(target, Custom):
            return replace(target, function=loss)
        parameter = None if callable(loss) else LOSSES[loss].parameter_in(self._own_params())
        if (loss, parameter) != (target.loss, target.parameter):
            raise unchangeable("loss, quantile and tweedie_power")
        return target

    @property
    def _numbers(self) -> Numbers:
        assert isinstance(self._model.encoder.target, Numbers)
        return self._model.encoder.target

    def _decode(self, outputs: np.ndarray) -> np.ndarray:
        return self._numbers.decode(outputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
