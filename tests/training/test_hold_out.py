import numpy as np
from support import random_network

from npt_sklearn._training.hold_out import hold_out


def held(classes, groups=None, **params):
    settings = random_network("compact", n_estimators=4, **params)[0]
    return hold_out(np.asarray(classes), groups, settings)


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
