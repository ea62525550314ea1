"""NPTImputer."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .._encoding.frames import records_of
from .base import BaseNPT
from .parameters import documented


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class NPTImputer(OneToOneFeatureMixin, TransformerMixin, BaseNPT):
    """Fills the gaps in a table with a Non-Parametric Transformer that has learnt to restore hidden cells.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"size": [1.0, 9.0] * 20 + [9.0], "kind": ["a", "b"] * 20 + [None]})
    >>> NPTImputer(max_steps=50, random_state=0).fit_transform(X)["kind"].iloc[-1]
    'b'
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the observed cells of `X`. `y` is ignored."""
        return self._fit(X)

    def transform(self, X: Any) -> Any:
        """A copy of `X` with its gaps filled, except in columns that were empty or never repeated a code.

        Observed cells and the index are unchanged, and so is each dtype that can hold the filled values.
        """
        with self._predicting() as options:
            frame = self._frame(X)
            predictions = self._model.restore(self._model.source(frame), options)
            original = frame if records_of(X, self.column_kinds_) else X
            filled = self._model.encoder.features.fill(original, *predictions)
        # Fitted on an array, it knows no names, and `get_feature_names_out` would contradict those of X.
        return filled if hasattr(self, "feature_names_in_") or not _has_names(frame) else np.asarray(filled)


def _has_names(frame: pd.DataFrame) -> bool:
    return all(isinstance(name, str) for name in frame.columns)
