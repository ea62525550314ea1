"""A file holds nothing that no answer needs."""

import struct

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import tiny

from npt_sklearn import NPTRegressor, load
from npt_sklearn._encoding.scaling import NumberScaler

rng = np.random.default_rng(0)
SALARIES, FEES = rng.lognormal(10, 0.5, (2, 301)).round(2)
VISITS = [
    [
        {
            "memo": f"rang person{i // 2} about the biopsy",
            "doctor": f"Dr{i % 60}",
            "ward": "AB"[i % 2],
            "fee": fee,
        }
    ]
    for i, fee in enumerate(FEES)
]
X = pd.DataFrame({"salary": SALARIES, "token": "a-secret", "account": 987654321, "visits": VISITS})


def test_ignored_columns_childrens_ids_and_removed_rows_leave_no_value(tmp_path):
    model = tiny(NPTRegressor, effort=0.02, max_steps=1).fit(X, rng.normal(size=301))
    model = model.with_context(X[200:], rng.normal(size=101))
    model.save(tmp_path / "model")
    data = (tmp_path / "model").read_bytes()
    assert b"salary" in data and not [
        word for word in (b"a-secret", b"987654321", b"biopsy", b"Dr1") if word in data
    ]
    for values in SALARIES, FEES:
        scaled = np.ldexp(values, -np.frexp(values.max())[1])  # as the scaler has them
        assert not [
            x
            for x in [*values.tolist(), *scaled.tolist()]
            if struct.pack("d", x) in data or repr(x).encode() in data
        ]
    respelt = X.assign(visits=[[cell[0] | {"doctor": f" {cell[0]['doctor'].upper()}"}] for cell in VISITS])
    assert_array_equal(load(tmp_path / "model").predict(respelt), model.predict(X))


@pytest.mark.parametrize(
    "values",
    [
        np.arange(301.0),
        rng.integers(400, size=301),
        rng.normal(size=9001),
        SALARIES * (FEES > 3e4),
        [1, 2],
        [1, 2, 4, 1e30],
    ],
)
def test_no_knot_is_the_value_of_a_single_row_and_ranks_keep_their_order(values):
    distinct, counts = np.unique(np.asarray(values, float), return_counts=True)
    scaler = NumberScaler.fit(np.asarray(values, float)[None])
    kept = np.ldexp([*scaler.knots[0], scaler.moments[0, 2]], scaler.exponents[0])
    assert not np.isin(distinct[counts == 1], kept).any() and np.isin(distinct[counts > 1], kept).all()
    assert (
        np.diff(scaler.transform(distinct[None])[:, 0, 2].astype(float)) >= (len(distinct) < 999) * 1e-4
    ).all()
