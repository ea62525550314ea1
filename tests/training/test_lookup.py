"""The duplicate-lookup task of Kossen et al. (2021, section 4.2), with labels that are pure noise."""

import numpy as np
import pytest
import torch
from skorch.callbacks import Callback
from support import tiny

from npt_sklearn import NPTRegressor


@pytest.fixture(scope="module")
def model(architecture):
    """Trained on copies that are drawn afresh for each step, so that the weights cannot learn them."""

    class Redraw(Callback):
        def on_train_begin(self, net, X, **_):
            self.rows_, self.generator_ = X.rows, torch.Generator().manual_seed(0)

        def on_batch_end(self, net, **_):
            orders = torch.rand(24, 5, generator=self.generator_).argsort(0).repeat(2, 1)
            self.rows_.numbers.copy_(self.rows_.numbers[orders, torch.arange(5)])
            self.rows_.labels.copy_(torch.randn(24, 1, generator=self.generator_).repeat(2, 1))

    X, y = fresh(24, seed=0)
    sizes = {"n_estimators": 1, "embedding_dim": 8, "n_heads": 1, "learning_rate": 0.002}
    sizes["max_steps"] = 1000 if architecture == "paper" else 200
    task = {"p_feature": 0, "p_target": 0.2, "validation_fraction": 0, "dropout": 0, "transductive": False}
    model = tiny(NPTRegressor, architecture, **sizes, **task, skorch_callbacks=[Redraw()])
    return model.fit(np.r_[X, X + 1e-5], np.tile(y, 2))  # exact copies would be merged


def fresh(n_rows, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 5)), rng.normal(size=n_rows)


@pytest.mark.slow_variants
def test_it_finds_the_copies_of_new_rows(model):
    X, y = fresh(24, seed=1)
    assert model.score(X, y) < 0.2
    assert model.with_context(X, y).score(X, y) > 0.7


def test_a_prediction_follows_a_label_edited_in_the_context(model):
    X, y = fresh(24, seed=1)
    written = np.linspace(-1.5, 1.5, 5)
    read = [model.with_context(X, np.r_[label, y[1:]]).predict(X[:1])[0] for label in written]
    assert np.corrcoef(written, read)[0, 1] > 0.98 and read[-1] - read[0] > 1.5
