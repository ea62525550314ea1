import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from npt_sklearn.nn import ISAB, MAB, PMA, SAB, SetTransformer, _blocks

WIDTH, HEADS = 12, 3
NORMS = ["post", "pre", None]


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def shaken(block):
    for weight in block.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return block.double().eval()


def sets(size, batch=2):
    return torch.randn(batch, size, WIDTH, dtype=torch.float64)


def affine(layer, x, member=0):
    return x @ layer.weight[member] + layer.bias[member]


def naive_mab(block, x, y, member=0):
    """One set, one head at a time, straight from the formulas."""

    def norm(layer, z):
        if block.norm is None:
            return z
        z = (z - z.mean(1, keepdim=True)) / (z.var(1, correction=0, keepdim=True) + 1e-5).sqrt()
        return z * layer.scale[member] + layer.bias[member]

    def multihead(x, y):
        q, (k, v) = affine(block.query, x, member), affine(block.key_value, y, member).chunk(2, 1)
        heads = zip(q.chunk(HEADS, 1), k.chunk(HEADS, 1), v.chunk(HEADS, 1), strict=True)
        mixed = torch.cat([(q @ k.T / math.sqrt(WIDTH)).softmax(1) @ v for q, k, v in heads], 1)
        return affine(block.mix, mixed, member)

    def rff(z):
        return affine(block.feed_forward[2], F.gelu(affine(block.feed_forward[0], z, member)), member)

    if block.norm == "pre":
        h = affine(block.skip, x, member) + multihead(norm(block.norm1, x), norm(block.norm1, y))
        return h + rff(norm(block.norm2, h))
    h = norm(block.norm1, x + multihead(x, y))
    return norm(block.norm2, h + rff(h))


@pytest.mark.parametrize("norm", NORMS)
def test_mab_follows_the_formula(norm):
    block, x, y = shaken(MAB(WIDTH, HEADS, norm=norm)), sets(4), sets(7)
    assert_close(block(x, y)[1], naive_mab(block, x[1], y[1]))


@pytest.mark.parametrize("norm", NORMS)
def test_sab_follows_the_formula(norm):
    sab, x = shaken(SAB(WIDTH, HEADS, norm=norm)), sets(5)
    assert_close(sab(x)[1], naive_mab(sab.block, x[1], x[1]))


@pytest.mark.parametrize("norm", NORMS)
def test_isab_follows_the_formula_with_each_members_own_weights(norm):
    isab, x = shaken(ISAB(WIDTH, HEADS, 4, norm=norm, _members=2)), sets(9, batch=4)
    for i, member in enumerate([0, 0, 1, 1]):
        summary = naive_mab(isab.summarise, isab.inducing.vectors[member], x[i], member)
        assert_close(isab(x)[i], naive_mab(isab.block, x[i], summary, member))


@pytest.mark.parametrize("norm", NORMS)
def test_pma_follows_the_formula(norm):
    pma, x = shaken(PMA(WIDTH, HEADS, 2, norm=norm)), sets(6)
    assert_close(
        pma(x)[1], naive_mab(pma.block, pma.seeds.vectors[0], F.gelu(affine(pma.feed_forward[0], x[1])))
    )


EQUIVARIANT = [lambda: SAB(WIDTH, HEADS), lambda: ISAB(WIDTH, HEADS, 4)]
INVARIANT = [
    lambda: PMA(WIDTH, HEADS, 2),
    lambda: SetTransformer(WIDTH, 5, width=8, n_heads=2),
    lambda: SetTransformer(WIDTH, 5, width=8, n_heads=2, n_inducing=3, n_seeds=4),
]


@pytest.mark.parametrize("make", EQUIVARIANT + INVARIANT)
def test_permuting_a_set(make):
    block, x, order = shaken(make()), sets(8), torch.randperm(8)
    assert_close(block(x[:, order]), block(x)[:, order] if make in EQUIVARIANT else block(x))


@pytest.mark.parametrize("make", EQUIVARIANT + INVARIANT)
def test_padding_changes_nothing_even_if_it_is_nan(make):
    block, x = shaken(make()), sets(8)
    padding = torch.arange(8) >= torch.tensor([[8], [5]])
    padded = block(x.masked_fill(padding[..., None], math.nan), padding)
    alone = block(x[1:, :5])[0]
    assert_close(padded[0], block(x[:1])[0])
    assert_close(padded[1, : len(alone)], alone)
    padded.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in block.parameters())


def test_a_batch_too_long_for_the_fused_kernel_is_split(monkeypatch):
    sab, x, padding = shaken(SAB(WIDTH, HEADS)), sets(4, batch=7), torch.rand(7, 4) < 0.2
    whole = sab(x, padding)
    monkeypatch.setattr(_blocks, "MAX_FUSED_BATCH", 3)
    assert_close(sab(x, padding), whole)


def test_dropout_acts_in_training_only():
    sab, x = SAB(WIDTH, HEADS, dropout=0.5).double(), sets(4)
    assert not torch.equal(sab(x), sab(x))
    assert torch.equal(sab.eval()(x), sab(x))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: MAB(10, 3), "must divide"),
        (lambda: MAB(12, 3, norm="batch"), "norm must be"),
        (lambda: ISAB(12, 3, 0), "at least 1"),
        (lambda: SAB(12, 3)(torch.zeros(4, 12)), "batch, size, 12"),
        (lambda: SAB(12, 3)(torch.zeros(1, 4, 12), torch.zeros(1, 4)), "bool tensor"),
        (lambda: SetTransformer(2, 1)(torch.zeros(1, 4, 3)), "batch, size, 2"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
