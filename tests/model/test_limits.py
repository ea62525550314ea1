import numpy as np
import pytest
from support import table, tiny

from npt_sklearn import NPTClassifier, NPTRegressor
from npt_sklearn._model import memory

rng = np.random.default_rng(0)


def test_too_many_columns():
    with pytest.raises(ValueError, match="10,001 columns, and the limit is 10,000"):
        NPTRegressor().fit(np.zeros((3, 10_001)), [1, 2, 3])


@pytest.mark.parametrize(
    "y",
    [rng.normal(size=300), rng.integers(0, 1000, 300), np.repeat(np.arange(1001), 2)],
    ids=["floats", "whole", "many"],
)
def test_a_continuous_target_is_sent_to_the_regressor(y):
    with pytest.raises(ValueError, match="NPTRegressor"):
        NPTClassifier().fit(np.zeros((len(y), 1)), y)


def test_a_hundred_classes_are_fine():
    X, _ = table(200)
    assert tiny(NPTClassifier).fit(X, np.arange(200) % 100).predict_proba(X).shape == (200, 100)


@pytest.mark.parametrize(
    ("params", "culprit"),
    [
        ({"architecture": "paper", "embedding_dim": 512}, "embedding_dim"),
        ({"batch_size": 20_000, "architecture": "paper"}, "batch_size"),
        ({"max_context": 20_000, "batch_size": 64, "architecture": "paper"}, "max_context"),
    ],
)
def test_a_fit_that_would_not_fit_is_refused_with_the_parameter_to_change(monkeypatch, params, culprit):
    monkeypatch.setattr(memory, "free_memory", lambda device: 2e9)
    with pytest.raises(ValueError, match=rf"estimated [\d.,]+ GB.*2.0 GB is free.*lower {culprit}"):
        tiny(NPTRegressor, **params).fit(*table(20_000))
