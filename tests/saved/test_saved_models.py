"""Every later version must open these files and give these answers. Never write them again."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from make import HERE, outputs

from npt_sklearn import load
from npt_sklearn._persistence.state import VERSION

FILES = sorted([*HERE.glob("format*/*.npt"), *HERE.glob("format*/*.pickle")])


def test_each_format_has_its_models():
    for version in range(1, VERSION + 1):
        assert len([path for path in FILES if path.parent.name == f"format{version}"]) == 8


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_model_gives_its_recorded_answers(path):
    model = load(path) if path.suffix == ".npt" else pickle.loads(path.read_bytes())
    found = outputs(
        model.set_params(device="cpu"), pd.read_csv(HERE / "table.csv").drop(columns="target")[32:]
    )
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        if isinstance(expected[0], str):
            assert found[name] == expected
        else:
            np.testing.assert_allclose(found[name], expected, atol=1e-4)
