import math

import pytest
import torch
from support import random_network

from npt_sklearn._training.losses import MaskedLoss, feature_loss, label_loss
from npt_sklearn._training.masking import draw_task


def draw(architecture, n_rows=4000, change=lambda table: None, **params):
    settings, network, table = random_network(architecture, n_rows=n_rows, **params)
    change(table)
    return network, draw_task(
        table, torch.arange(n_rows), network, settings, torch.Generator().manual_seed(0)
    )


def test_p_feature_of_the_cells_are_chosen_and_a_tenth_of_those_get_a_random_value():
    _, task = draw("paper", p_feature=0.3)
    shown = task.batch.rows.observed
    assert task.chosen.double().mean() == pytest.approx(0.3, abs=0.015)
    assert shown[task.chosen].double().mean() == pytest.approx(0.1, abs=0.015)
    changed = task.batch.rows.numbers[..., 0] != task.truth.numbers[..., 0]
    assert torch.equal(changed, task.chosen[:, :3])
    assert set(task.batch.rows.levels[:, 1].tolist()) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("classify", [False, True])
def test_p_target_of_the_labels_leave_the_context(architecture, classify):
    _, task = draw(architecture, p_target=0.25, classify=classify)
    withheld = task.batch.bias[0].isinf()
    assert withheld.sum() == 1000
    assert task.batch.rows.labelled[withheld].double().mean() == pytest.approx(0.1, abs=0.03)
    assert torch.equal(task.batch.rows.labels[~withheld], task.truth.labels[~withheld])
    assert withheld[task.batch.peers].all()
    assert torch.equal(task.label_weights[0] > 0, withheld | (architecture == "compact"))


def test_p_target_of_one_hides_every_label_and_keeps_every_row_as_context(architecture):
    _, task = draw(architecture, p_target=1.0)
    assert not task.batch.rows.labelled.any()
    assert task.batch.bias.isfinite().all() and task.label_weights.all()


def test_a_missing_cell_is_never_chosen():
    def punch(table):
        table.rows.numbers[::2, 0] = math.nan
        table.rows.levels[::2, 0] = 0

    _, task = draw("paper", change=punch, p_feature=0.9)
    assert not task.chosen[::2, [0, 3]].any() and not task.batch.rows.observed[::2, [0, 3]].any()


def test_the_loss_mixes_the_means_over_scored_labels_and_chosen_cells(architecture):
    network, task = draw(architecture, n_rows=20, p_feature=0.3, p_target=0.5, classify=True)
    output = network(task.batch)
    numbers, log_probabilities = network.restore(output)
    cells = []
    for row, column in task.chosen.nonzero().tolist():
        if column < 3:
            cells.append((numbers[0, column, row] - task.truth.numbers[row, column, 0]) ** 2)
        else:
            cells.append(
                -log_probabilities[0, [0, 2][column - 3] + task.truth.levels[row, column - 3] - 1, row]
            )
    scored = task.label_weights[0] > 0
    labels = torch.nn.functional.cross_entropy(output.labels[0, scored], task.truth.labels[scored])
    expected = 0.7 * labels + 0.3 * torch.stack(cells).mean()
    torch.testing.assert_close(MaskedLoss()(network, output, task, 0.3)[0], expected)


def test_a_step_with_nothing_to_score_has_a_loss_of_zero(architecture):
    network, task = draw(architecture, n_rows=5, p_feature=0.0)
    output = network(task.batch)
    assert not feature_loss(network, output, task.truth, task.chosen, task.row_weights).any()
    assert not label_loss(network, output, task.truth, 0 * task.label_weights).any()
