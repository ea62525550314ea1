"""Entities beside a new context and a constraint."""

import numpy as np
import pandas as pd
from support import shops, tiny

from npt_sklearn import NPTRegressor


def test_a_new_context_also_answers_new_entities():
    X, y = shops(240, 60)
    model, new = tiny(NPTRegressor).fit(X, y), X[:20].assign(shop="new")
    assert model.entity_features_ == ["shop"]
    assert model.with_context(X[:50], y[:50]).neighbors(new)[1].max() < 50
    assert model.with_context(X, y, append=True).neighbors(new)[1].max() >= 240


def test_a_monotone_column_names_no_entity():
    """Its answers would jump between the known values and the others."""
    rng = np.random.default_rng(0)
    patient, (age, height, effect) = np.repeat(np.arange(60), 4), rng.normal(size=(3, 60))
    X = pd.DataFrame({"age": age[patient], "height": height[patient], "dose": rng.normal(size=240)})
    y = effect[patient] + 0.2 * rng.normal(size=240)
    assert "age" in tiny(NPTRegressor, max_steps=2).fit(X, y).entity_features_
    constrained = tiny(NPTRegressor, max_steps=2, monotonic_cst={"age": 1}).fit(X, y)
    assert "age" not in (constrained.entity_features_ or [])
