"""What validation and `effort` decide: the length of a fit, its dropout and its masking."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from skorch.callbacks import Callback
from support import target_of, tiny

from npt_sklearn import NPTRegressor
from npt_sklearn._networks.rows import Schema
from npt_sklearn._settings import resolve

rng = np.random.default_rng(0)
X = rng.uniform(-1.7, 1.7, size=(1500, 4))
CLEAN, NOISY = X[:, 0] - X[:, 1], 0.3 * X[:, 0] + rng.normal(size=1500)


def watched(X, y, **params):
    """The model, and a line for each of its steps."""
    steps = []

    class Watch(Callback):
        def on_batch_begin(self, net, batch, training, **_):
            if training:
                masked = batch[0]
                hidden = 0.0 if masked.chosen is None else masked.chosen.float().mean().item()
                steps.append((hidden, masked.inputs.dropout_scale))

    model = tiny(NPTRegressor, **{"max_steps": 120} | params, skorch_callbacks=[Watch()]).fit(X, y)
    return model, pd.DataFrame(steps, columns=["hidden", "dropout"])


@pytest.mark.slow
def test_masking_and_dropout_fade_only_where_there_is_little_noise():
    (_, clean), (_, noisy) = watched(X, CLEAN), watched(X[:100], NOISY[:100])
    assert clean["hidden"][:16].mean() == pytest.approx(0.01, abs=0.004) and clean["dropout"][0] == 1
    assert noisy["dropout"].iloc[-1] > 0.7 > 0.1 > clean["dropout"][30]
    assert clean["hidden"][28:44].mean() < 0.002 and not clean["hidden"][80:].any()


@pytest.mark.slow
def test_rates_that_the_user_gives_hold_in_every_step():
    _, steps = watched(X, CLEAN, p_feature=0.2, dropout=0.1)
    np.testing.assert_allclose(steps["hidden"], 0.2, atol=0.07)
    assert (steps["dropout"] == 1).all()


@pytest.mark.slow
def test_an_overfitting_fit_goes_back_to_its_best_weights_and_cools_down_from_there():
    seen = {}

    class SpoilTheSecondEpoch(Callback):
        def on_batch_end(self, net, **_):
            if len(net.history) == 2:
                net.module_.label_head.bias.data.fill_(30)

        def on_batch_begin(self, net, training, **_):
            if training and len(net.history) == 3:
                seen[net.schedule_.rate_factor] = net.module_.label_head.bias.abs().max().item()

    model = tiny(NPTRegressor, max_steps=400, skorch_callbacks=[SpoilTheSecondEpoch()]).fit(X, CLEAN)
    first, spoilt, last = model.history_
    assert max(seen.values()) < 1 and list(seen) == sorted(seen, reverse=True) and min(seen) < 0.1
    assert last["valid_loss"] < spoilt["valid_loss"] / 100
    assert last["step"] == spoilt["step"] + round(first["step"] / 2)


@pytest.mark.slow
def test_an_automatic_schedule_goes_on_for_a_clean_table_and_not_for_a_noisy_one():
    model = tiny(NPTRegressor, max_steps="auto", effort=0.3, learning_rate=0.003)  # slow, so it still learns
    clean, noisy = (clone(model).fit(X, y) for y in (CLEAN, NOISY))
    assert noisy.n_steps_ <= noisy.settings_.planned_steps < clean.n_steps_ <= clean.settings_.max_steps
    assert tiny(NPTRegressor, max_steps=70).fit(X, CLEAN).n_steps_ == 70


@pytest.mark.slow
def test_a_designed_experiment_is_learnt_to_near_its_noise():
    rng = np.random.default_rng(0)
    grid = rng.permutation(list(itertools.product(range(8), range(5), range(8))))
    y = 3 * rng.normal(size=8)[grid[:, 0]] + rng.normal(size=(8, 5))[grid[:, 0], grid[:, 1]]
    X = rng.normal(size=8)[grid]
    model = NPTRegressor(n_estimators=2, device="cpu", precision="float32", random_state=0)
    assert model.fit(X[:270], y[:270]).score(X[270:], y[270:]) > 0.998


@pytest.mark.parametrize("n_rows", [300, 50_000])
@pytest.mark.parametrize("effort", [0.25, 4, 16])
def test_effort_scales_the_work_of_a_fit(architecture, n_rows, effort):
    def work(**params):
        given = NPTRegressor(architecture=architecture, **params).get_params()
        settings = resolve(
            given, Schema(5, (), target_of(1, False)), n_rows, device="cpu", precision="float32", seed=0
        )
        return settings.planned_steps * settings.n_estimators * settings.n_layers

    assert work(effort=effort) / work() == pytest.approx(effort, rel=0.05)
    assert work(effort=effort, n_estimators=2) / work(n_estimators=2) == pytest.approx(effort, rel=0.05)
    fixed = {"n_estimators": 2, "n_layers": 2, "max_steps": 9}
    assert work(effort=effort, **fixed) == 36
