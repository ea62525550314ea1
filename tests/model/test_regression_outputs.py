import warnings

import numpy as np
import pytest
from support import tiny

from npt_sklearn import NPTRegressor


def fan(n_rows, seed):
    """Noise that grows with the second column."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 2))
    return X, 50 + 4 * X[:, 0] + (0.1 + X[:, 1]) * rng.normal(size=n_rows)


X_test, y_test = fan(2000, seed=1)


@pytest.fixture(scope="module")
def model(architecture):
    return tiny(NPTRegressor, architecture, max_steps=250, batch_size=128, validation_fraction=0.3).fit(
        *fan(1500, 0)
    )


@pytest.mark.slow_variants
def test_quantiles_cover_and_never_cross(model):
    levels = np.array([0.0001, 0.05, 0.25, 0.5, 0.51, 0.75, 0.95, 0.9999])
    quantiles = model.predict(X_test, quantiles=levels)
    assert (np.diff(quantiles) >= 0).all()
    np.testing.assert_allclose((y_test[:, None] < quantiles).mean(0), levels, atol=0.06)
    np.testing.assert_array_equal(model.predict(X_test, quantiles=levels[::-1]), quantiles[:, ::-1])


@pytest.mark.slow_variants
def test_quantiles_cover_noise_that_only_the_held_out_rows_show(architecture):
    noisy = y_test + np.random.default_rng(0).normal(0, 2, 2000)
    model = tiny(NPTRegressor, architecture, max_steps=100, batch_size=128)
    model.fit(*fan(1000, 0), X_val=X_test[:300], y_val=noisy[:300])
    quantiles = model.predict(X_test[300:], quantiles=[0.1, 0.9])
    np.testing.assert_allclose((noisy[300:, None] < quantiles).mean(0), [0.1, 0.9], atol=0.07)


def test_the_width_follows_the_noise(model):
    width = np.diff(model.predict(X_test, quantiles=[0.05, 0.95]))[:, 0]
    assert width[X_test[:, 1] > 0.8].mean() > 1.4 * width[X_test[:, 1] < 0.2].mean()


@pytest.mark.parametrize("bad", [[5, 95], [0, 0.5], [], 0.5, ["low"], [np.nan]], ids=str)
def test_bad_levels(model, bad):
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        model.predict(X_test, quantiles=bad)


def test_without_held_out_rows_quantiles_warn_that_they_are_not_calibrated():
    model = tiny(NPTRegressor, validation_fraction=0).fit(*fan(50, 0))
    with pytest.warns(UserWarning, match="not calibrated"):
        assert (np.diff(model.predict(X_test, quantiles=[0.1, 0.9])) > 0).all()


def test_a_warm_start_on_the_rows_in_another_order_holds_out_the_same_ones():
    X, y = fan(80, 0)
    model = tiny(NPTRegressor, warm_start=True).fit(X, y)
    before = model._model.seen
    with warnings.catch_warnings(action="error"):
        model.fit(X[::-1], y[::-1]).predict(X, quantiles=[0.5])
    members = model.settings_.n_estimators
    trained = before.by(members, before.hashes)
    assert not trained.all() and (model._model.seen.by(members, before.hashes) == trained).all()


@pytest.mark.parametrize(
    "given", [{"X_val": X_test[:20], "y_val": y_test[:20]}, {}], ids=["the same 20 rows", "5 rows each"]
)
def test_a_held_out_row_counts_once_in_the_calibration(given):
    """The largest of 20 scores is the quantile at 20/21, however many members repeat them."""
    model = tiny(NPTRegressor, n_estimators=4, validation_fraction=0.1).fit(*fan(50, 0), **given)
    below, above, outermost = model.predict(X_test[20:40], quantiles=[0.94, 0.96, 0.999]).T
    assert (below < above).all() and (above == outermost).all()


@pytest.mark.slow_variants
def test_several_targets_each_in_its_own_units(architecture):
    X = np.random.default_rng(0).normal(size=(300, 3))
    Y = np.c_[1000 * X[:, 0], 5 - 0.001 * X[:, 1]]
    model = tiny(NPTRegressor, architecture, max_steps=100, batch_size=96).fit(X[:200], Y[:200])
    assert model.score(X[200:], Y[200:]) > 0.85
    quantiles = model.predict(X[200:], quantiles=[0.05, 0.5, 0.95])
    assert quantiles.shape == (100, 2, 3)
    assert (((quantiles[..., 0] < Y[200:]) & (Y[200:] < quantiles[..., 2])).mean(0) > 0.7).all()
