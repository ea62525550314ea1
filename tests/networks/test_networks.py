import math
from dataclasses import replace

import pytest
import torch
from support import random_network, random_rows
from torch.testing import assert_close

from npt_sklearn._networks import cells
from npt_sklearn._networks.attention_between_datapoints import PeerAttention, attend_by_distance, key_bias
from npt_sklearn._networks.cells import LevelIndex
from npt_sklearn._networks.network import Constants
from npt_sklearn._networks.rows import NetworkInput, Rows
from npt_sklearn._training.masking import mask_batch
from npt_sklearn._training.schedule import Rates

NOBODY = torch.zeros(0, dtype=torch.long)


@pytest.fixture(params=[("compact", {}), ("paper", {}), ("paper", {"n_inducing": 3})], ids=str)
def build(request):
    architecture, given = request.param
    return lambda **params: random_network(architecture, **given | params)


def context_of(network, rows):
    return network.encode_context(rows, torch.zeros(network.size.members, len(rows)).double())


def masked_rows(table, index, network, settings):
    return mask_batch(
        table, index, network, settings, torch.Generator().manual_seed(1), Rates(settings.p_feature)
    )


def test_a_cached_context_gives_what_one_pass_over_all_rows_gives(build):
    _, network, table = build()
    context, queries = table.rows[:16], table.rows[16:].without_labels()
    bias = torch.randn(2, 24, generator=torch.Generator().manual_seed(0)).double()
    bias[:, 16:] = -math.inf
    together = network(NetworkInput(Rows.join([context, queries]), bias, torch.arange(24), NOBODY))
    cached = network.predict(queries, network.encode_context(context, bias[:, :16]))
    assert_close(cached.scores, together.scores[:, 16:])


def test_permuting_rows_permutes_the_outputs(build):
    _, network, table = build()
    queries = random_rows(9, network.schema, seed=1).without_labels()
    expected = network.predict(queries, context_of(network, table.rows), transductive=True).scores
    order = torch.arange(9) * 4 % 9
    shuffled = network.predict(
        queries[order], context_of(network, table.rows[torch.arange(24) * 7 % 24]), transductive=True
    )
    assert_close(shuffled.scores, expected[:, order])


def test_members_with_rows_of_their_own_get_the_answers_for_those_rows(build):
    _, network, table = build()
    context, rows = context_of(network, table.rows), table.rows.without_labels()
    index = torch.tensor([[0, 5, 7], [9, 2, 0]])
    shared = network.predict(rows, context).scores
    assert_close(network.predict(rows[index], context).scores, shared[torch.arange(2)[:, None], index])


def test_the_value_of_a_hidden_cell_affects_no_output(build):
    settings, network, table = build(p_feature=0.4)
    masked = masked_rows(table, torch.arange(24), network, settings)
    numeric, categorical = masked.chosen.split([3, 2], 1)

    def outputs(numeric, categorical):
        numbers = table.rows.numbers + numeric[..., None]
        levels = torch.where(categorical, table.rows.levels % 2 + 1, table.rows.levels)
        changed = replace(table, rows=Rows(numbers, levels, table.rows.labels))
        return network(masked_rows(changed, torch.arange(24), network, settings).inputs).state

    assert torch.equal(outputs(numeric, categorical), network(masked.inputs).state)
    assert not torch.allclose(outputs(~numeric, categorical), network(masked.inputs).state)


@pytest.mark.parametrize("p_target", [0.3, 0.99, 1.0])
@pytest.mark.parametrize("grouped", [False, True])
def test_no_path_leads_from_a_label_to_the_scored_prediction_of_its_row_or_group(build, p_target, grouped):
    """Rows are repeated in the batch, and there are three layers through which a label might return."""
    settings, network, table = build(p_target=p_target, n_layers=6)
    table = replace(table, groups=table.groups // 3 if grouped else table.groups)
    labels, index = table.rows.labels.requires_grad_(), torch.cat([torch.arange(24), torch.arange(0, 24, 2)])
    masked = masked_rows(table, index, network.train(), settings)
    predictions, reads_others = network(masked.inputs).scores, False
    scored = masked.label_weights[0].nonzero()[:, 0]
    for position in scored[:: max(len(scored) // 8, 1)]:
        (slope,) = torch.autograd.grad(
            predictions[:, position].sum(), labels, retain_graph=True, materialize_grads=True
        )
        own = table.groups == table.groups[index[position]]
        assert not slope[own].any()
        reads_others |= bool(slope[~own].any())
    assert len(scored) > 0
    assert reads_others == (p_target == 0.3)


def test_a_member_neither_reads_nor_scores_the_rows_that_it_holds_out(build):
    settings, network, table = build(p_target=0.5)
    table.held_out[0, :8] = True
    labels = table.rows.labels.requires_grad_()
    masked = masked_rows(table, torch.arange(24), network, settings)
    predictions = (network(masked.inputs).scores * masked.label_weights[..., None]).sum((1, 2))
    first, second = (torch.autograd.grad(p, labels, retain_graph=True)[0] for p in predictions)
    assert not first[:8].any() and second[:8].any()
    assert not masked.label_weights[0, :8].any() and not masked.row_weights[0, :8].any()


def test_members_do_not_interact(build):
    settings, network, table = build()
    output = network.train()(masked_rows(table, torch.arange(24), network, settings).inputs)
    sum(
        part[0].sum() for part in (output.scores, *network.restore(output), network.quantiles(output))
    ).backward()
    assert all(weight.grad[0].any() and not weight.grad[1].any() for weight in network.parameters())


def test_a_networks_quantiles_never_cross(build):
    _, network, table = build()
    output = network.predict(table.rows.without_labels(), context_of(network, table.rows))
    assert (network.quantiles(output).diff() > 0).all()


def test_attention_by_distance_follows_the_formula():
    generator = torch.Generator().manual_seed(0)
    queries, keys, values, bias = (torch.randn(2, 5, n, generator=generator).double() for n in (4, 4, 3, 1))
    memory = torch.cat([keys, key_bias(keys, bias[..., 0]), values], -1)
    weights = (bias.mT - torch.cdist(queries, keys) ** 2 / 2).softmax(-1)
    assert_close(attend_by_distance(queries, memory)[..., -3:], weights @ values)


def test_far_flung_keys_still_find_their_copies_and_never_a_barred_row():
    keys = 500 * torch.eye(3)[None] * torch.tensor([1.0, 2.0, 3.0])
    memory = torch.cat([keys, key_bias(keys, torch.tensor([0, 0, -math.inf])), torch.eye(3)[None]], -1)
    assert attend_by_distance(keys, memory)[0, :, -3:].tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]


def test_peers_move_a_row_but_a_lone_row_stays():
    peers, h = PeerAttention(1, 6, Constants()), torch.linspace(0, 9, 24).view(1, 4, 6).sin()
    torch.nn.init.ones_(peers.weight)
    assert_close(peers.in_groups(h[:, :1]), h[:, :1])
    assert not torch.allclose(peers.in_groups(h), h)


def test_levels_are_normalised_within_each_column():
    logits = torch.linspace(-9, 9, 36).view(2, 6, 3).sin() * 5
    expected = torch.cat([part.log_softmax(1) for part in logits.split([2, 1, 3], 1)], 1)
    assert_close(LevelIndex((2, 1, 3), logit_limit=30).log_softmax(logits), expected)


def test_one_hot_rows_and_a_look_up_embed_levels_alike(build, monkeypatch):
    _, network, table = build()
    table.rows.levels[::3] = 0
    by_product = network.embed(table.rows)
    monkeypatch.setattr(cells, "MAX_ONE_HOT_LEVELS", 0)
    assert_close(network.embed(table.rows), by_product)
