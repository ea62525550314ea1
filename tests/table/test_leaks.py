"""No label reaches a training row that must not see it. Every test goes through `fit` itself.

Labels are changed by exchanging them among some rows, which leaves the scale of the target as it is.
"""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from skorch.callbacks import Callback
from support import shops, tiny

from npt_sklearn import NPTRegressor

X, y = shops(640, 60)
ROWS = np.arange(len(X))


class Watch(Callback):
    """Keeps the table that training draws from, and the first step's rows and predictions."""

    def on_train_begin(self, net, X, **_):
        self.table = X

    def on_batch_end(self, net, batch, training, y_pred, **_):
        if training and net.schedule_.step == 0:
            self.batch, self.predictions = batch[0].truth, y_pred


def watched(model, X, y, **fit_params):
    model = copy.deepcopy(model).set_params(skorch_callbacks=[("watch", Watch())])
    return dict(model.fit(X, y, **fit_params).net_.callbacks_)["watch"]


def short(**params):
    return tiny(NPTRegressor, max_steps=1, **params)


def reversed_in(y, rows):
    changed = y.copy()
    changed[rows] = y[rows][::-1]
    return changed


def moved(before, after):
    return (before != after).flatten(1).any(1).numpy()


def moved_encodings(rows, groups=None, **params):
    """A warm start keeps the choice of keys and their scaling, in which all training labels have a say."""
    model = short(warm_start=True, **params).fit(X, y, groups=groups)
    tables = (watched(model, X, labels, groups=groups).table for labels in (y, reversed_in(y, rows)))
    return moved(*(table.rows.target_encodings for table in tables))


@pytest.mark.parametrize("split", ["random", "last"])
def test_no_label_that_any_member_holds_out_reaches_the_encoded_rows(split):
    notes = X.assign(note=[f"{'big' if label > 0 else 'small'} lot {i % 70}" for i, label in enumerate(y)])
    model = short(validation_split=split)
    before = watched(model, notes, y).table
    held = before.held_out.any(0).numpy()
    after = watched(model, notes, reversed_in(y, held)).table
    assert before.held_out.sum(1).tolist() == [64, 64] and moved(before.rows.labels, after.rows.labels).any()
    assert not moved(before.rows.target_encodings, after.rows.target_encodings).any()
    assert not moved(before.rows.numbers, after.rows.numbers).any()


def test_no_label_of_x_val_does():
    tables = [
        watched(short(), X[:500], y[:500], X_val=X[500:], y_val=labels).table
        for labels in (y[500:], -y[500:])
    ]
    assert not moved(*(table.rows.target_encodings for table in tables)).any()


def test_a_row_is_encoded_without_the_labels_of_its_group():
    groups = ROWS // 16
    held = watched(short(), X, y, groups=groups).table.held_out[0].numpy()
    own = groups == groups[~held][0]
    changed = moved_encodings(own, groups)
    assert changed.any() and not changed[own].any()


def test_in_time_order_a_row_is_encoded_without_later_labels():
    changed = moved_encodings(slice(400, 560), validation_split="last")
    assert changed[560:].any() and not changed[:401].any()


def test_in_time_order_groups_that_span_the_periods_are_barred_but_still_use_the_others():
    groups = np.where(ROWS < 570, ROWS % 30, 30 + ROWS % 3)  # the last three are held out
    changed = moved_encodings(groups == 4, groups, validation_split="last")
    assert changed[100:570].mean() > 0.5 and not changed[groups == 4].any()


@pytest.mark.parametrize(
    ("params", "groups"), [({"validation_split": "last"}, None), ({}, ROWS // 20)], ids=["period", "group"]
)
def test_a_row_attends_to_no_label_of_its_own(params, groups):
    numbers, model = X[["a", "b", "c"]], short(batch_size=640, p_feature=0, **params)
    before = watched(model, numbers, y, groups=groups)
    first = 20 * int(before.table.held_out[:, ::20].sum(0).argmin())
    own = slice(first, first + 20)  # one of the 32 periods, or one group
    after = watched(model, numbers, reversed_in(y, own), groups=groups)
    is_own = torch.isin(before.batch.numbers[:, 0, 0], before.table.rows.numbers[own, 0, 0]).numpy()
    changed = moved(before.predictions, after.predictions)
    assert is_own.sum() == 20 and changed[~is_own].any() and not changed[is_own].any()


def test_the_trend_is_fitted_without_the_held_out_labels():
    days, rising = pd.DataFrame({"day": pd.date_range("2020", periods=640)}), 0.1 * ROWS + y
    model = short(validation_split="last")
    before, after = (watched(model, days, t).table for t in (rising, reversed_in(rising, slice(576, None))))
    assert abs(np.corrcoef(before.rows.labels[:, 0], ROWS)[0, 1]) < 0.3, "the trend has been taken out"
    assert moved(before.rows.labels, after.rows.labels).tolist() == before.held_out[0].tolist()


def test_a_few_ids_are_encoded_as_new_even_where_all_are_common():
    table = watched(short(), *shops(3000, 60)).table
    shared_weight = table.rows.target_encodings[:, -1]  # of the rows with the same shop
    is_new = shared_weight == shared_weight.min()
    assert 0.015 < is_new.float().mean() < 0.05 and not is_new[table.held_out[0]].any()
