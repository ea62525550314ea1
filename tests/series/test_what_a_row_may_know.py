"""No label from after a row's origin reaches it, also in validation and through its IDs."""

import numpy as np
from numpy.testing import assert_allclose
from panels import forecaster, noise, panel

X, shop, t = panel(8, 40)


def test_held_out_rows_are_forecast_from_the_end_of_the_training_rows():
    model = forecaster(max_steps=2, horizon=6).fit(X, shop + noise(X))
    periods, origins = model._model.table.rows.dates.numpy().T
    last_trained = periods.max() - 4  # A tenth of the 40 weeks are held out.
    assert (origins[periods > last_trained] >= last_trained).all()
    assert (origins[periods == last_trained] < last_trained - 1).any()


def test_later_labels_of_an_id_do_not_reach_an_earlier_row():
    rng = np.random.default_rng(1)
    clerk = rng.integers(60, size=len(X))
    table, y = X.assign(clerk=[f"C{i}" for i in clerk]), shop + 3 * rng.normal(size=60)[clerk] + noise(X)
    model = forecaster(max_steps=12).fit(table, y)
    assert model._model.statistics
    before, after = (model.with_context(table, y + change * (t >= 30)) for change in (0, 5 * (clerk % 2)))
    assert_allclose(after.predict(table[t == 30]), before.predict(table[t == 30]), atol=1e-4)
