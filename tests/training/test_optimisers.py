import pytest
import torch
from support import random_network
from torch.testing import assert_close

from npt_sklearn._training.optimisers import LookaheadLamb, Muon, make_optimiser, orthogonalise


@pytest.mark.parametrize("shape", [(3, 16, 40), (3, 40, 16)])
@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(shape, scale):
    u, _, vt = torch.linalg.svd(torch.randn(shape, generator=torch.Generator().manual_seed(0)), False)
    values = u.mT @ orthogonalise(scale * u * torch.logspace(0, -1, 16) @ vt) @ vt.mT
    diagonal = values.diagonal(dim1=1, dim2=2)
    assert_close(values, torch.diag_embed(diagonal), atol=1e-4, rtol=0)
    assert diagonal.min() > 0.6 and diagonal.max() < 1.001


def test_muon_moves_each_member_on_its_own_and_leaves_other_weights_to_adamw():
    matrix, bias = torch.nn.Parameter(torch.zeros(3, 16, 16)), torch.nn.Parameter(torch.zeros(3))
    optimiser = Muon([{"params": [matrix], "hidden": True}, {"params": [bias]}], lr=0.1, weight_decay=0)
    gradient = torch.randn(16, 16, generator=torch.Generator().manual_seed(0))
    matrix.grad, bias.grad = torch.stack([gradient, 1e6 * gradient, 0 * gradient]), torch.tensor([5.0, -1, 0])
    optimiser.step()
    assert_close(matrix[0], -0.1 * 0.2 * 4 * orthogonalise(gradient[None])[0])
    assert_close(matrix[1], matrix[0])
    assert not matrix[2].any()
    assert_close(bias, torch.tensor([-0.1, 0.1, 0]))


def test_muon_is_the_compact_default_and_takes_no_embedding_or_head():
    settings, network, _ = random_network("compact", n_layers=2)
    (hidden,) = (group for group in make_optimiser(network, settings).param_groups if group.get("hidden"))
    names = {name for name, p in network.named_parameters() if any(p is q for q in hidden["params"])}
    assert {name.split(".")[-2] for name in names} == {"to_row", "up", "down", "key", "read"}
    assert random_network("paper")[0].optimizer == "adamw"


def test_lamb_moves_each_member_by_its_own_norm_and_lookahead_halves_the_way():
    weight = torch.nn.Parameter(torch.tensor([[3.0, 4.0], [30.0, 40.0]]))
    start, optimiser = weight.detach().clone(), LookaheadLamb([weight], lr=0.01)
    weight.grad = torch.tensor([[5.0, 0.0], [0.0, 5.0]])
    optimiser.step()
    torch.testing.assert_close(
        start - weight, torch.tensor([[0.05, 0.0], [0.0, 0.1]])
    )  # a norm counts up to 10
    for _ in range(5):
        optimiser.step()
    assert (start - weight)[1, 1].item() == pytest.approx(6 * 0.1 / 2, rel=1e-3)
