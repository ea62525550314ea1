"""A new kind of column takes one class and one entry in `KINDS`."""

import pickle
from dataclasses import dataclass
from ipaddress import IPv4Address

import numpy as np
import pandas as pd
from support import tiny

from npt_sklearn import NPTRegressor
from npt_sklearn._encoding import detection
from npt_sklearn._encoding.columns import Column, Encoded
from npt_sklearn._saved import saved


@saved
@dataclass(frozen=True, eq=False)
class Address(Column):
    tag = kind = "address"
    n_numbers = 4

    @classmethod
    def detect(cls, raw):
        return cls() if all(isinstance(cell, IPv4Address) for cell in raw.cells) else None

    def read(self, raw):
        return Encoded(np.array([list(cell.packed) if cell else [np.nan] * 4 for cell in raw.cells]).T)


def test_a_registered_kind_is_learnt_from_saved_and_explained(monkeypatch):
    monkeypatch.setattr(detection, "KINDS", (Address, *detection.KINDS))
    rng = np.random.default_rng(0)
    parts = rng.integers(256, size=(200, 4), dtype=np.uint8)
    X, y = (
        pd.DataFrame({"host": [IPv4Address(row.tobytes()) for row in parts], "x": rng.random(200)}),
        parts[:, 2],
    )
    model = pickle.loads(pickle.dumps(tiny(NPTRegressor, max_steps=30).fit(X[:150], y[:150])))
    assert model.column_kinds_ == {"host": "address", "x": "numeric"} and model.score(X[150:], y[150:]) > 0.8
    assert model.feature_importances_[0] > 0.8
