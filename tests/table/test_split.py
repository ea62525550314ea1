import numpy as np
import torch

from npt_sklearn._networks.rows import Rows
from npt_sklearn._table.inputs import FitInputs
from npt_sklearn._table.split import Split
from npt_sklearn._table.timeline import Timeline
from npt_sklearn._targets.classes import Classes


def held(classes, groups=None, validation_fraction=0.1, validation_split="random"):
    n_rows, target = len(classes), Classes.fit(classes)
    inputs = FitInputs.read(np.zeros((n_rows, 1)), classes, None, groups)
    timeline = Timeline(None, validation_split == "last", False)
    rows = Rows(torch.zeros(n_rows, 0, 3), torch.zeros(n_rows, 0), torch.from_numpy(target.encode(classes)))
    return Split.draw(inputs, target, timeline, validation_fraction, seed=0).held_out(rows, members=4)


def test_each_member_holds_out_other_rows_with_the_tables_mix_of_classes():
    classes = np.repeat([0, 1], [180, 20])
    mask = held(classes)
    assert mask.sum(0).max() == 1
    assert [np.bincount(classes[member]).tolist() for member in mask] == [[18, 2]] * 4


def test_a_singleton_class_is_never_held_out():
    assert not held(np.repeat([0, 1, 2], [20, 20, 1]), validation_fraction=0.5)[:, -1].any()


def test_last_holds_out_the_last_rows_for_every_member():
    assert (held(np.zeros(50, dtype=int), validation_split="last") == (np.arange(50) >= 45)).all()


def test_groups_are_held_out_whole():
    groups = np.arange(200) % 20
    for member in held(np.zeros(200, dtype=int), groups):
        assert len(set(groups[member])) == 2 and member.sum() == 20


def test_nothing_is_held_out_when_that_is_asked_or_rows_are_too_few():
    assert not held(np.zeros(100, dtype=int), validation_fraction=0).any()
    assert not held(np.zeros(3, dtype=int)).any()


def test_a_group_with_most_of_the_rows_is_never_held_out():
    groups = np.r_[np.zeros(90, dtype=int), np.arange(30) % 3 + 1]
    mask = held(np.zeros(120, dtype=int), groups)
    assert not mask[:, :90].any() and mask.sum() == 30
