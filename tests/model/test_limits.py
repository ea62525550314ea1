import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import table, tiny

from npt_sklearn import NPTClassifier, NPTRegressor
from npt_sklearn._encoding import limits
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


def children(cells):
    return pd.DataFrame({"children": [[child] for child in cells]})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: np.zeros((200_000, 30)), "200,000 rows of 30 columns would take .* limit is the 0.1 GB"),
        (lambda: sparse.csr_array((2_000, 9_000)), "sparse input, once dense, would take"),
        (lambda: sparse.csr_array((1_000, 9_000)), "1,000 rows of 9,000 columns would take"),
        (lambda: children({f"f{i}": 1} for i in range(17_000)), "17,000 different fields .* limit is 10,000"),
        (lambda: children({f"f{i}": 1} for i in range(3_000)), "3,000 children with 3,000 different fields"),
        (lambda: children([{"v": np.ones(20_000)}] * 3), "20,000 numbers in its children.* limit is 10,000"),
    ],
)
@pytest.mark.slow_variants
def test_a_table_that_is_too_large_is_refused_before_it_is_encoded(monkeypatch, make, message):
    monkeypatch.setattr(limits, "free_memory", lambda device: 1e8)
    monkeypatch.setattr("npt_sklearn._encoding.scaling.NumberScaler.fit", None)
    X = make()
    with pytest.raises(ValueError, match=message):
        NPTRegressor().fit(X, np.arange(X.shape[0]))
