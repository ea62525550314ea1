import numpy as np
import pytest
from support import linear, tiny

from npt_sklearn import NPTRegressor, load


@pytest.mark.parametrize("quantile", [0.1, 0.8])
@pytest.mark.slow_variants
def test_the_answer_is_the_quantile_of_each_row(quantile, tmp_path):
    X, signal = linear(6000, 0)
    deviation = np.where(X["d"] > 0, 2.0, 0.5)
    y = signal + deviation * np.random.default_rng(1).normal(size=len(X))
    model = tiny(NPTRegressor, loss="quantile", quantile=quantile, max_steps=150).fit(X[:3000], y[:3000])
    model.save(tmp_path / "model")
    under = y[3000:] < load(tmp_path / "model", "cpu").predict(X[3000:])
    for noisy in True, False:
        assert under[(deviation[3000:] > 1) == noisy].mean() == pytest.approx(quantile, abs=0.085)


@pytest.mark.parametrize("quantile", [None, 0, 1, "0.5"])
def test_the_quantile_must_be_given(quantile):
    with pytest.raises(ValueError, match="quantile.*between 0 and 1"):
        tiny(NPTRegressor, loss="quantile", quantile=quantile).fit(*linear(50, 1))
