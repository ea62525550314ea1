"""Repeated rows, groups and weights: what must not matter, and what must."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import answers, linear, rmse, shops, table, target_for, tiny

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor

few = settings(max_examples=4, deadline=None, derandomize=True, database=None)
seeds, kinds = st.integers(0, 10**6), st.sampled_from([NPTClassifier, NPTRegressor])
X, y = table(100)
X_test = table(30, seed=1)[0]


def quick(cls):
    return tiny(cls, max_steps=5, precision="float64")


@few
@given(kinds, st.integers(2, 9))
def test_repeating_every_row_changes_nothing(cls, times):
    rows, target = np.repeat(np.arange(100), times), target_for(cls, y)
    assert_allclose(
        answers(quick(cls).fit(X.iloc[rows], target[rows]), X_test),
        answers(quick(cls).fit(X, target), X_test),
        atol=1e-4,
    )


def test_nor_does_it_for_ids_intervals_or_the_imputer():
    X_shops, y_shops = shops(400, 60)
    once, twice = (quick(NPTRegressor).fit(pd.concat([X_shops] * n), np.tile(y_shops, n)) for n in (1, 2))
    assert_allclose(
        *(m.predict(X_shops[:20].assign(a=0.0), quantiles=[0.05, 0.95]) for m in (once, twice)), atol=0.01
    )
    nearest = twice.neighbors(X_shops[:20], 2)[1]
    assert (np.ptp(nearest, axis=1) == 400).all()  # a row and its copy
    assert_allclose(
        *(quick(NPTImputer).fit(pd.concat([X] * n)).transform(X_test)["noise"] for n in (1, 2)), atol=1e-4
    )


@few
@given(seeds)
def test_a_bootstrap_or_an_oversampled_class_is_its_rows_with_weights(seed):
    counts, target = np.random.default_rng(seed).integers(1, 3, 100) + 8 * (y > 3), y > 3
    rows = np.repeat(np.arange(100), counts)
    repeated, weighted = (
        quick(NPTClassifier).fit(X.iloc[rows], target[rows]),
        quick(NPTClassifier).fit(X, target, counts),
    )
    assert_allclose(repeated.predict_proba(X_test), weighted.predict_proba(X_test), atol=1e-4)


@few
@given(kinds, seeds, st.integers(-200, 200))
def test_rescaling_the_weights_or_adding_a_row_of_no_weight_changes_nothing(cls, seed, exponent):
    weights, target = np.random.default_rng(seed).uniform(0.5, 2, 100), target_for(cls, y)
    expected = answers(quick(cls).fit(X, target, weights), X_test)
    wild = np.append(target, 1e6 if cls is NPTRegressor else "other")
    padded = quick(cls).fit(
        pd.concat([X, X_test[:1]]), wild, np.append(weights, 1e-12 * (seed % 2)) * 10.0**exponent
    )
    assert_allclose(answers(padded, X_test), expected, atol=1e-4)


@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor])
@pytest.mark.slow_variants
def test_many_rows_over_few_cells_give_each_cells_rate(cls):
    rng = np.random.default_rng(0)
    X = rng.integers(0, [2, 3], size=(4000, 2))
    cells = X @ [3, 1]
    y = (rng.random(4000) < np.array([0.58, 0.1, 0.9, 0.3, 0.45, 0.7])[cells]).astype(float)
    predicted = answers(tiny(cls, max_steps=80).fit(X, y), np.unique(X, axis=0)).reshape(6, -1)[:, -1]
    assert_allclose(predicted, np.bincount(cells, y) / np.bincount(cells), atol=0.06)


@pytest.mark.parametrize(
    "groups", [np.arange(600) % 3, np.r_[[0] * 540, np.arange(60) % 3 + 1]], ids=["few", "lopsided"]
)
@pytest.mark.slow_variants
def test_rows_with_nothing_to_attend_to_do_not_spoil_the_fit(architecture, groups):
    model = tiny(NPTRegressor, architecture, max_steps=100, batch_size=64).fit(
        *linear(600, 0.3), groups=groups
    )
    X_test, y_test = linear(300, 0.3, 1)
    assert rmse(model.predict(X_test), y_test) < 0.7  # 2.5 for the mean


@pytest.mark.parametrize("sign", [1, -1])
def test_no_answer_has_a_sign_that_no_target_had(sign):
    rng = np.random.default_rng(0)
    y = sign * rng.poisson(0.1, 100) * rng.gamma(1, 2000, 100)
    model = tiny(NPTRegressor).fit(X, y)
    assert (sign * model.predict(X_test)).min() >= 0 and (
        sign * model.predict(X_test, quantiles=[0.05, 0.95])
    ).min() >= 0
    widened = model.with_context(X, y - sign * 10**6)._model.encoder.target
    assert sign * widened.decode(np.array([[-9.0 * sign]])) < 0
