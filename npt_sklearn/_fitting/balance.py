"""Under a log link, the factor that makes a model's answers add up to the labels."""

from dataclasses import replace

import numpy as np

from .._model.model import FittedModel, PredictOptions
from .._model.predictor import LazyRows
from .._plan import Plan

BALANCED_ROWS = 8_000
BIAS_PRIOR = 0.3  # Before it is balanced, the total of the answers is off by about this share.


def balanced(model: FittedModel, plan: Plan) -> FittedModel:
    """A fifth of the stored rows leave the context, and are answered as new rows would be."""
    table, n_rows = model.table, int(model.table.informative.sum())
    index = table.sample(min(n_rows // 5, BALANCED_ROWS // (8 if plan.is_timed else 1)))
    if len(index) < 2:
        return model
    others = model.with_table(replace(table, weights=table.weights.index_fill(0, index, 0)))
    options = PredictOptions(plan.hardware, False, model.settings.max_context)
    answers = others.predict(LazyRows.of(table.rows[index].without_labels()), options)
    labels = table.rows.labels.double().numpy()
    weights = table.weights.double().numpy() * table.informative.numpy()
    totals = np.average(np.nan_to_num(labels), 0, weights)
    sampled = zip(answers.T, labels[index].T, totals, strict=True)
    factors = tuple(_factor(*each, weights[index] / weights[index].sum()) for each in sampled)
    return replace(model, calibration=replace(model.calibration, factors=factors))


def _factor(answers: np.ndarray, labels: np.ndarray, mean_label: float, shares: np.ndarray) -> float:
    """The sample's labels differ from all by chance, and its answers follow them in part."""
    deviations, mean = labels - shares @ labels, shares @ answers
    slope = shares @ (answers * deviations) / (shares @ deviations**2 + 1e-30)
    expected = max(mean - slope * (shares @ labels - mean_label), 1e-3 * mean_label)
    noise = shares**2 @ (answers - mean - slope * deviations) ** 2 / expected**2
    return float((mean_label / expected) ** (BIAS_PRIOR**2 / (BIAS_PRIOR**2 + noise)))
