"""How much dropout and masking a step gets."""

from typing import NamedTuple

import numpy as np

from .._networks.rows import Schema
from .._settings import Settings
from .batches import TrainingTable
from .schedule import SIDE_TASK_PERIOD, Schedule

TARGET_GAP = 1.2  # the validation loss over the training loss, at which the strength is left as it is
MIN_STRENGTH, MAX_STRENGTH = 0.02, 3.0
STRENGTH_PER_LOSS = (3, 20)  # its bounds, as multiples of the loss: without noise there is no overfitting
NEGLIGIBLE = (
    0.05  # a strength under this counts as 0, since in a precise fit one lost cell dominates the loss
)
MASKED_SHARE = 0.6  # cells are masked in this share of the schedule. The rest trains on whole rows
ROWS_PER_COLUMN = (50, 200)  # cell dropout has its full rate below the first, and none above the second
CELL_DROPOUT = 2.0  # times the rate of other dropout, where rows are few
MAX_CELL_DROPOUT = 0.4


class Rates(NamedTuple):
    p_feature: float
    dropout_scale: float = 1.0
    cell_dropout: float = 0.0


class Regularisation:
    """A strength that rises while the network overfits, and fades while it does not, as with little noise.

    It scales the rates that the user left to us, and the dropout of whole cells, which only a table with
    few labels for each column gets.
    """

    def __init__(
        self,
        table: TrainingTable,
        schema: Schema,
        settings: Settings,
        schedule: Schedule,
        strength: float = 1.0,
    ) -> None:
        self.settings, self.schedule, self.strength = settings, schedule, strength
        n_labels, n_columns = table.n_own if schema.n_outputs else 0, schema.n_columns
        few, plenty = (n_columns * rows for rows in ROWS_PER_COLUMN)
        self._cell_share = float(np.interp(n_labels, [few, plenty], [1, 0])) if n_labels else 0.0

    def follow(self, train_loss: float, valid_loss: float) -> None:
        if train_loss > 0 and np.isfinite(valid_loss):
            change = np.clip(valid_loss / train_loss / TARGET_GAP, 0.3, 2) ** 2
            least, most = (factor * valid_loss for factor in STRENGTH_PER_LOSS)
            strength = np.clip(self.strength * change, min(least, 1), most)
            self.strength = float(np.clip(strength, MIN_STRENGTH, MAX_STRENGTH))

    @property
    def feature_weight(self) -> float:
        """λ. It falls with the masking rate, since a mean over very few cells is mostly noise."""
        return self.settings.feature_loss_weight * self._masking * self.schedule.feature_factor

    def rates(self) -> Rates:
        settings, p_feature = self.settings, self.settings.p_feature * self._masking
        if "p_feature" in settings.adaptive:  # it is cheaper to mask seldom, and more at once
            p_feature *= 0 if self.schedule.step % SIDE_TASK_PERIOD else SIDE_TASK_PERIOD
        dropout_scale = self._in_force if "dropout" in settings.adaptive else 1.0
        cell_dropout = min(CELL_DROPOUT * settings.dropout * self._in_force, MAX_CELL_DROPOUT)
        return Rates(p_feature, dropout_scale, self._cell_share * cell_dropout)

    @property
    def _in_force(self) -> float:
        return self.strength if self.strength >= NEGLIGIBLE else 0.0

    @property
    def _masking(self) -> float:
        if "p_feature" not in self.settings.adaptive:
            return 1.0
        return min(self._in_force, 1) if self.schedule.progress < MASKED_SHARE else 0.0
