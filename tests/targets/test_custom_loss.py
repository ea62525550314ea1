import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from support import linear, tiny

from npt_sklearn import NPTRegressor, load

X, y = linear(3000, 1)
y = 500 + 40 * y


def stock_cost(prediction, y):
    """A lost sale costs four times as much as a spare item, so the best answer is the quantile of 0.8."""
    return torch.maximum(4 * (y - prediction), prediction - y)


def test_an_asymmetric_loss_moves_the_answer_to_its_quantile(tmp_path):
    model = tiny(NPTRegressor, loss=stock_cost, max_steps=100).fit(X[:2000], y[:2000])
    answers = model.predict(X[2000:])
    assert np.mean(y[2000:] < answers) == pytest.approx(0.8, abs=0.06) and np.std(y[2000:] - answers) < 50
    with pytest.warns(UserWarning, match="save leaves out loss"):
        model.save(tmp_path / "model")
    for again in load(tmp_path / "model", "cpu"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(again.predict(X[2000:]), answers)
    assert again.set_params(warm_start=True, max_steps=3).fit(X, y).n_steps_ == model.n_steps_ + 3


@pytest.mark.parametrize("series_features", ["auto", None])
@pytest.mark.slow_variants
def test_the_loss_gets_the_units_of_y_in_time_order_too(series_features):
    table, labels, seen = (
        X[:300].assign(day=pd.date_range("2020", periods=300)),
        y[:300] + 9 * np.arange(300),
        [],
    )

    def loss(prediction, y):
        seen.append(y.detach().numpy())
        return (prediction - y).square()

    tiny(NPTRegressor, loss=loss, time_feature="day", series_features=series_features).fit(table, labels)
    assert np.mean(np.abs(seen[-1][:, None] - labels).min(1) < 0.01) > 0.97


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda p, y: (p - y).square().mean(), "a loss for each row.*Leave out any mean"),
        (lambda p, y: (p - y).log(), "not finite"),
        (lambda p, y: (p - y.min()).log(), "not finite.*clamp"),
        (lambda p, y: np.abs(p - y), "torch's operations"),
        (lambda p, y: (p > y).float(), "no gradient"),
    ],
)
def test_a_wrong_loss_is_refused_before_training(loss, message):
    with pytest.raises(ValueError, match=message):
        tiny(NPTRegressor, loss=loss).fit(X, y)
