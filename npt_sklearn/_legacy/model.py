"""The models of formats 1 and 2, whose explanations start from the answer with every column left out."""

import numpy as np

from .._model.explanation import Answer, Background, Explainer
from .._model.model import FittedModel
from .._model.predictor import LazyRows, Predictor
from .._networks.rows import Rows
from .._saved import saved

MEAN_CELL_ROWS = 2_048  # the stored rows over which a left-out column's cells are averaged


@saved
class OldModel(FittedModel):
    tag = "old model"

    def _usual_explainer(self, predictor: Predictor, answer: Answer) -> Explainer:
        one_row = Background(LazyRows.of(self.table.rows[:1].without_labels()), np.ones(1))
        return _ExplainerOfBlankRow(predictor, self.encoder, answer, one_row)


class _ExplainerOfBlankRow(Explainer):
    def _take_background(self, background: Background, predictor: Predictor) -> tuple[Rows, np.ndarray]:
        table, index = predictor.table, predictor.table.sample(MEAN_CELL_ROWS)
        every_column = np.ones((1, len(self.encoder.used_columns)), dtype=bool)
        self.predictor = predictor.around(table.rows[index], table.weights[index])
        self.reference = background.rows.take(np.arange(1)).hide(self.encoder.masks_of(every_column))
        return self._leave_out(self.reference, every_column), background.weights
