import numpy as np
import pandas as pd
import pytest
from support import tiny

from npt_sklearn import NPTImputer


@pytest.mark.slow_variants
def test_it_restores_numbers_and_categories_and_leaves_the_rest(architecture):
    rng = np.random.default_rng(0)
    size = rng.normal(size=400)
    whole = pd.DataFrame(
        {
            "size": size.astype(np.float32),
            "double": 100 + 2 * size,
            "count": pd.array((10 * size).round(), dtype="Int16"),
            "sign": pd.Categorical(np.where(size > 0, "plus", "minus")),
        },
        index=np.arange(400)[::-1],
    )
    gaps = rng.random(whole.shape) < 0.15
    holed = whole.mask(gaps)
    filled = tiny(NPTImputer, architecture, max_steps=150, batch_size=96).fit_transform(holed)

    pd.testing.assert_frame_equal(filled.mask(gaps), holed)
    assert filled.notna().all(axis=None) and holed.isna().sum().sum() == gaps.sum()
    assert (
        np.sqrt(((filled["double"] - whole["double"])[gaps[:, 1]] ** 2).mean()) < 0.4 * whole["double"].std()
    )
    assert (filled["sign"] == whole["sign"])[gaps[:, 3]].mean() > 0.85


def test_it_must_hide_cells_to_learn():
    with pytest.raises(ValueError, match="p_feature must be above 0"):
        NPTImputer(p_feature=0).fit(np.eye(4))
