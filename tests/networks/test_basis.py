import math

import pytest
import torch
from torch.testing import assert_close

from npt_sklearn._networks.cells import RAMPS, NumberBasis


def numbers(ranks):
    return torch.as_tensor(ranks)[:, None, None].expand(-1, 1, 3)


def test_a_hidden_cell_has_its_mask_bit_and_nothing_else():
    shown, hidden = NumberBasis(2, 1)(numbers([0.3, math.nan]))[0].T
    assert hidden.tolist() == [1] + [0] * 42
    assert_close(
        shown[[0, 1, 3, 11]], torch.tensor([0, 0.3, math.cos(0.06 * math.pi), math.sin(0.06 * math.pi)])
    )


def test_each_level_of_a_factor_has_its_own_weight_and_a_value_between_two_gets_a_blend():
    basis, weight = NumberBasis(1, 1), torch.zeros(1, 1, 1, 43)
    basis.find_levels(numbers([-0.4, -0.1, 0.0, 0.4] * 10), weight)
    own = weight[0, 0, 0, RAMPS][:4]
    cells = (basis.weigh(weight) @ basis(numbers([-0.4, -0.1, 0.0, 0.4, 0.1, 0.5]))).flatten()
    assert own.all()
    assert_close(cells, torch.stack([*own, 0.75 * own[2] + 0.25 * own[3], own[3]]))


@pytest.mark.parametrize(
    "ranks",
    [
        [-0.4] * 9 + [0.0] * 80 + [0.4] * 9,
        [-0.4, 0.0, 0.4] * 3,
        [i / 100 for i in range(40)] * 10,
        [math.nan],
    ],
    ids=["thin tails", "few rows", "many values", "no value"],
)
def test_a_measurement_is_not_read_as_levels(ranks):
    basis, weight = NumberBasis(1, 1), torch.zeros(1, 1, 1, 43)
    basis.find_levels(numbers(ranks), weight)
    assert not weight.any() and not basis.is_step.any()
