import numpy as np
import pandas as pd
import pytest

from npt_sklearn._table.duplicates import find_duplicates

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"x": rng.normal(size=200), "kind": rng.choice(["a", None], 200), "v": list(rng.random((200, 2)))}
)
classes = rng.integers(2, size=200)


@pytest.mark.parametrize("labels", [classes, np.arange(200), None], ids=["classes", "amounts", "none"])
@pytest.mark.parametrize(
    "extra",
    [np.arange(200), rng.integers(200, size=200), np.repeat([3, 8], 150)],
    ids=["twice", "bootstrap", "oversampled"],
)
def test_copies_go_back_to_their_originals(labels, extra):
    rows = np.r_[:200, extra]
    with_ids = X.iloc[rows].assign(id=[f"r{i}" for i in range(len(rows))])
    duplicates = find_duplicates(with_ids, None if labels is None else labels[rows])
    assert (duplicates.originals == rows).all() and duplicates.groups is None


def test_copies_with_numbers_of_their_own_are_kept_and_grouped():
    rows = np.r_[:200, :200]
    duplicates = find_duplicates(X.iloc[rows].assign(line=np.arange(400)), classes[rows])
    assert (duplicates.originals == np.arange(400)).all() and (duplicates.groups == rows).all()


def test_among_copies_a_duplicate_with_another_label_is_barred_as_well():
    rows = np.r_[:200, :200, 0]
    duplicates = find_duplicates(X.iloc[rows], np.r_[classes, classes, 1 - classes[0]])
    assert duplicates.originals[-1] == 400 and duplicates.groups[-1] == duplicates.groups[0]


@pytest.mark.parametrize(("n_cells", "size", "rate"), [(200, 2, 0.5), (200, 25, 0.03), (12, 100, 0)])
def test_repeated_observations_are_left_to_read_each_other(n_cells, size, rate):
    cells = np.repeat(np.arange(n_cells), size)
    duplicates = find_duplicates(X.iloc[cells], classes[cells] ^ (rng.random(len(cells)) < rate))
    assert (duplicates.originals == np.arange(len(cells))).all() and duplicates.groups is None


def test_among_repeated_measurements_an_equal_amount_is_a_copy():
    rows = np.r_[:600, :600]
    assert (find_duplicates(X.iloc[rows % 20], rows).originals == rows).all()


def test_a_large_cell_of_observations_does_not_hide_the_copies():
    rows = np.r_[:200, :200, [0] * 100]
    duplicates = find_duplicates(X.iloc[rows], np.r_[classes, classes, classes[:100]])
    assert (duplicates.originals[201:400] == rows[201:400]).all() and (
        duplicates.originals[400:] == np.r_[400:500]
    ).all()


@pytest.mark.parametrize("size", [3, 20])
def test_a_catalogue_whose_ids_settle_the_label_is_no_table_of_copies(size):
    product = np.repeat(np.arange(150), size)
    table = pd.DataFrame({"product": [f"P{i}" for i in product], "aisle": product % 4, "brand": product % 9})
    assert (find_duplicates(table, classes[product]).originals == np.arange(len(product))).all()


def test_groups_that_share_copies_are_joined_unless_few_would_be_left():
    rows = np.r_[:200, :200]
    assert (find_duplicates(X.iloc[rows], classes[rows], np.arange(400)).originals == rows).all()
    subjects = np.arange(400) // 200
    duplicates = find_duplicates(X.iloc[rows], classes[rows], subjects)
    assert (duplicates.groups == subjects).all() and (duplicates.originals == np.arange(400)).all()


def test_a_few_duplicates_are_natural_unless_they_make_up_a_class():
    rows = np.r_[:200, 0, 0, 1]
    assert (find_duplicates(X.iloc[rows], classes[rows]).originals == np.arange(203)).all()
    assert (find_duplicates(X.iloc[rows], (rows < 2).astype(int)).originals == rows).all()
