import numpy as np
import pandas as pd
import pytest

from npt_sklearn._table.duplicates import find_duplicates

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"x": rng.normal(size=200), "kind": rng.choice(["a", None], 200), "v": list(rng.random((200, 2)))}
)
classes = rng.integers(2, size=200)


@pytest.mark.parametrize("labels", [classes, np.arange(200), 0 * classes], ids=["classes", "amounts", "none"])
@pytest.mark.parametrize(
    "extra",
    [np.arange(200), np.arange(2400) % 200, rng.integers(200, size=800), np.repeat([3, 8], 150)],
    ids=["twice", "13 times", "bootstrap", "oversampled"],
)
def test_copies_go_back_to_their_originals(labels, extra):
    rows = np.r_[:200, extra]
    duplicates = find_duplicates(X.iloc[rows], labels[rows])
    assert (duplicates.originals == rows).all() and duplicates.groups is None


CODES = {"region": rng.integers(3, size=200), "plan": rng.choice(list("abcd"), 200)}
DISCRETE = {
    "an income": pd.DataFrame({"income": 20_000 + 7 * rng.permutation(9_000)[:200]} | CODES),
    "ratings": pd.DataFrame(rng.integers(1, 8, (200, 8))),
    "a customer": pd.DataFrame({"customer": [f"C{i}" for i in range(200)]} | CODES),
}


@pytest.mark.parametrize("table", DISCRETE.values(), ids=DISCRETE)
@pytest.mark.parametrize(
    "extra",
    [np.arange(200), np.arange(800) % 200, np.arange(193), np.repeat(np.arange(20), 9)],
    ids=["twice", "five times", "nearly twice", "oversampled"],
)
def test_so_do_copies_that_hold_no_measurement(table, extra):
    rows = np.r_[:200, extra]
    assert (find_duplicates(table.iloc[rows], classes[rows]).originals == rows).all()


def test_so_does_a_copy_that_went_through_float32():
    rounded = X.assign(x=X["x"].astype(np.float32), v=[cell.astype(np.float32) for cell in X["v"]])
    assert (
        find_duplicates(pd.concat([X, rounded]), np.tile(classes, 2)).originals == np.r_[:200, :200]
    ).all()


@pytest.mark.parametrize("numbers", [1.7e9 + np.arange(200) * 20.5, 1e-200 * np.arange(1, 201) ** 0.5])
def test_numbers_that_float32_cannot_tell_apart_are_no_copies(numbers):
    assert (find_duplicates(pd.DataFrame(numbers), np.arange(200) // 100).originals == np.r_[:200]).all()


@pytest.mark.parametrize(
    "keys",
    [np.arange(400), [f"{i:06}" for i in range(400)], [None, *(f"r{i}" for i in range(399))]],
    ids=["row numbers", "digits", "with a gap"],
)
def test_copies_with_keys_of_their_own_are_kept_and_grouped(keys):
    rows = np.r_[:200, :200]
    duplicates = find_duplicates(X.iloc[rows].assign(key=keys), classes[rows])
    assert (duplicates.originals == np.arange(400)).all() and (duplicates.groups == rows).all()


def test_among_copies_a_duplicate_with_another_label_is_barred_as_well():
    rows = np.r_[:200, :100, 0]
    duplicates = find_duplicates(X.iloc[rows], np.r_[classes, classes[:100], 1 - classes[0]])
    assert duplicates.originals[-1] == 300 and duplicates.groups[-1] == duplicates.groups[0]


@pytest.mark.parametrize("written", [False, True])
def test_rows_that_differ_in_their_time_are_no_copies(written):
    rows, times = np.r_[:200, :200], pd.date_range("2020", periods=400, freq="h")
    table = X.iloc[rows].assign(time=times.astype(str) if written else times)
    assert find_duplicates(table, classes[rows]).groups is None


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
    assert (duplicates.originals[201:400] == rows[201:400]).all()


@pytest.mark.parametrize("product", [rng.integers(150, size=450), np.repeat(np.arange(150), 20)])
def test_a_catalogue_whose_ids_settle_the_label_is_no_table_of_copies(product):
    table = pd.DataFrame({"product": [f"P{i}" for i in product], "aisle": product % 4, "brand": product % 9})
    assert (find_duplicates(table, classes[product]).originals == np.arange(len(product))).all()


def test_a_table_of_nothing_but_a_key_has_no_copies():
    assert (find_duplicates(DISCRETE["a customer"][["customer"]], classes).originals == np.r_[:200]).all()


def test_groups_that_share_copies_are_joined_unless_few_would_be_left():
    rows = np.r_[:200, :200]
    assert (find_duplicates(X.iloc[rows], classes[rows], np.arange(400)).originals == rows).all()
    subjects = np.arange(400) // 200
    duplicates = find_duplicates(X.iloc[rows], classes[rows], subjects)
    assert (duplicates.groups == subjects).all() and (duplicates.originals == np.arange(400)).all()


def test_a_grid_with_a_factor_that_has_no_effect_is_left_alone():
    grid = pd.MultiIndex.from_product([range(5)] * 4).to_frame(index=False)
    duplicates = find_duplicates(grid, (grid[0] + 5 * grid[1] * grid[2]).to_numpy())
    assert (duplicates.originals == grid.index).all() and duplicates.groups is None
