import math

import pytest
import torch
from support import random_network

from npt_sklearn._training.masking import mask_batch
from npt_sklearn._training.objectives import LambdaLoss, feature_loss, label_loss
from npt_sklearn._training.schedule import Rates


def draw(architecture, n_rows=4000, change=lambda table: None, **params):
    settings, network, table = random_network(architecture, n_rows=n_rows, **params)
    change(table)
    return network, mask_batch(
        table,
        torch.arange(n_rows),
        network,
        settings,
        torch.Generator().manual_seed(0),
        Rates(settings.p_feature),
    )


def test_p_feature_of_the_cells_are_chosen_and_a_tenth_of_those_get_a_random_value():
    _, masked = draw("paper", p_feature=0.3)
    shown = masked.inputs.rows.observed
    assert masked.chosen.double().mean() == pytest.approx(0.3, abs=0.015)
    assert shown[masked.chosen].double().mean() == pytest.approx(0.1, abs=0.015)
    changed = masked.inputs.rows.numbers[..., 0] != masked.truth.numbers[..., 0]
    assert torch.equal(changed, masked.chosen[:, :3])
    assert set(masked.inputs.rows.levels[:, 1].tolist()) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("classify", [False, True])
def test_p_target_of_the_labels_leave_the_context(architecture, classify):
    _, masked = draw(architecture, p_target=0.25, classify=classify)
    withheld = masked.inputs.bias[0].isinf()
    assert withheld.sum() == 1000
    assert masked.inputs.rows.labelled[withheld].double().mean() == pytest.approx(0.1, abs=0.03)
    assert torch.equal(masked.inputs.rows.labels[~withheld], masked.truth.labels[~withheld])
    assert withheld[masked.inputs.peers].all()
    assert torch.equal(masked.label_weights[0] > 0, withheld | (architecture == "compact"))


def test_p_target_of_one_hides_every_label_and_keeps_every_row_as_context(architecture):
    _, masked = draw(architecture, p_target=1.0)
    assert not masked.inputs.rows.labelled.any()
    assert masked.inputs.bias.isfinite().all() and masked.label_weights.all()


def test_a_missing_cell_is_never_chosen():
    def punch(table):
        table.rows.numbers[::2, 0] = math.nan
        table.rows.levels[::2, 0] = 0

    _, masked = draw("paper", change=punch, p_feature=0.9)
    assert not masked.chosen[::2, [0, 3]].any() and not masked.inputs.rows.observed[::2, [0, 3]].any()


def test_the_loss_mixes_the_means_over_scored_labels_and_chosen_cells(architecture):
    network, masked = draw(architecture, n_rows=20, p_feature=0.3, p_target=0.5, classify=True)
    output = network(masked.inputs)
    numbers, log_probabilities = network.restore(output)
    cells = []
    for row, column in masked.chosen.nonzero().tolist():
        if column < 3:
            cells.append((numbers[0, column, row] - masked.truth.numbers[row, column, 0]) ** 2)
        else:
            cells.append(
                -log_probabilities[0, [0, 2][column - 3] + masked.truth.levels[row, column - 3] - 1, row]
            )
    scored = masked.label_weights[0] > 0
    labels = torch.nn.functional.cross_entropy(output.scores[0, scored], masked.truth.labels[scored])
    expected = 0.7 * labels + 0.3 * torch.stack(cells).mean()
    torch.testing.assert_close(LambdaLoss()(network, output, masked, 0.3).total[0], expected)


def test_a_step_with_nothing_to_score_has_a_loss_of_zero(architecture):
    network, masked = draw(architecture, n_rows=5, p_feature=1e-9)
    output = network(masked.inputs)
    assert not feature_loss(network, output, masked.truth, masked.chosen, masked.row_weights).any()
    assert not label_loss(network, output, masked.truth, 0 * masked.label_weights).any()
