import contextlib
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import rmse, table, tiny

from npt_sklearn import NPTRegressor
from npt_sklearn._model import memory
from npt_sklearn._model.kernels import Kernel
from npt_sklearn._model.stored_keys import StoredKeys
from npt_sklearn._networks.network import Network

X, y = table(200)
X_test, y_test = table(700, seed=1)


@pytest.fixture(scope="module")
def fitted(architecture):
    return tiny(NPTRegressor, architecture, max_steps=80, batch_size=96, precision="float64").fit(X, y)


@pytest.fixture
def model(fitted):
    return fitted.with_context(X, y)  # a copy that a test may change


@pytest.mark.slow_variants
def test_shuffling_or_repeating_rows_only_shuffles_or_repeats_the_answers(model):
    order = np.random.default_rng(0).permutation(np.r_[:700, :300])
    assert_array_equal(model.predict(X_test.iloc[order]), model.predict(X_test)[order])


def test_the_size_of_a_chunk_changes_nothing(model, monkeypatch):
    whole = model.predict(X_test)
    monkeypatch.setattr(Network, "chunk_size", lambda self: 16)
    monkeypatch.setattr("npt_sklearn._networks.rows.BLOCK_CELLS", 1000)
    assert_allclose(model.with_context(X, y).predict(X_test), whole, atol=1e-10)


def test_out_of_memory_is_retried_with_smaller_chunks(model, monkeypatch):
    whole, network = model.predict(X_test), type(model._model.network)
    real, room = network.predict, [300]

    def cramped(self, rows, *args):
        if len(rows) > room[0]:
            raise torch.OutOfMemoryError
        return real(self, rows, *args)

    monkeypatch.setattr(network, "predict", cramped)
    assert_allclose(model.predict(X_test), whole, atol=1e-10)
    room[0] = 10
    with pytest.raises(torch.OutOfMemoryError):
        model.predict(X_test)


@pytest.mark.parametrize("architecture", ["paper"], indirect=True)
def test_rows_see_each_other_only_when_transductive(model):
    alone = np.concatenate([model.predict(X_test[i : i + 1]) for i in range(20)])
    assert not np.allclose(model.predict(X_test[:20]), alone, atol=1e-6)
    assert_allclose(model.set_params(transductive=False).predict(X_test[:20]), alone, atol=1e-10)


@pytest.mark.parametrize("architecture", ["paper"], indirect=True)
def test_junk_rows_do_no_harm(model):
    rng = np.random.default_rng(0)
    junk = table(7000, seed=2)[0].assign(size=rng.normal(0, 30, 7000), noise=rng.normal(0, 30, 7000))
    among_junk = model.predict(pd.concat([X_test, junk]))[:700]
    alone = model.set_params(transductive=False).predict(X_test)
    assert rmse(among_junk, y_test) < 1.02 * rmse(alone, y_test)

    def pull_of_a_peer(distance):
        pulls = []
        for row in (X_test[i : i + 1] for i in range(1, 9)):
            peer = row.assign(size=row["size"] + distance, noise=row["noise"] + distance)
            pulls.append(model.predict(pd.concat([row, peer]))[0] - model.predict(row)[0])
        return np.median(np.abs(pulls))

    model.set_params(transductive=True)
    assert pull_of_a_peer(30) < pull_of_a_peer(0.2) / 2


def test_the_context_is_encoded_once_in_fit(architecture, monkeypatch):
    model = tiny(NPTRegressor, architecture).fit(X, y)
    monkeypatch.setattr(type(model._model.network), "encode_context", None)
    assert model.predict(X_test).shape == (700,)


def test_parameters_set_after_fit_rebuild_the_context(model):
    whole = model.predict(X_test)
    assert not np.allclose(model.set_params(max_context=50).predict(X_test), whole)
    assert_allclose(
        model.set_params(max_context="auto", precision="float32").predict(X_test), whole, atol=1e-3
    )
    with pytest.raises(ValueError, match="transductive must be"):
        model.set_params(transductive="no").predict(X_test)


@pytest.mark.slow
def test_rows_beyond_max_context_still_count():
    X, y = table(1000)
    model = tiny(NPTRegressor, max_steps=60, max_context=100, transductive=False, precision="float64").fit(
        X, y
    )
    assert len(np.unique(model.neighbors(X)[1])) > 900
    assert_allclose(model.predict(X_test)[:9], model.predict(X_test[:9]), atol=1e-10)
    assert model.score(X_test, y_test) > 0.9


@pytest.mark.slow
def test_districts_of_regions_give_about_the_same_answers():
    X, y = table(1500)
    flat = tiny(NPTRegressor, max_steps=60, max_context=100).fit(X, y)
    settings = replace(flat.settings_, constants=replace(flat.settings_.constants, district_size=3))
    nested = flat._with_model(replace(flat._model, settings=settings))
    assert rmse(nested.predict(X_test), y_test) < 1.1 * rmse(flat.predict(X_test), y_test)
    regions = nested._model.known_regions()
    assert regions.partition.parts[0].parts and len(torch.cat(regions.rows).unique()) > 1400


def test_regions_that_there_is_no_room_to_keep_give_the_same_answers(monkeypatch):
    model = tiny(NPTRegressor, max_context=50).fit(X, y)
    monkeypatch.setattr(memory, "KEPT_FLOATS", 1)
    cramped = model.with_context(X, y)
    assert_allclose(cramped.predict(X_test), model.predict(X_test), atol=1e-5)
    predictor = cramped._model.predictor(model._options(model._model))
    assert len(predictor._encoded) + len(predictor._coefficients) == 1


def test_regions_that_keep_only_their_coefficients_are_solved_once(monkeypatch):
    model = tiny(NPTRegressor, max_context=50).fit(X, y)
    monkeypatch.setattr(memory, "KEPT_FLOATS", 100 * len(X))
    cramped = model.with_context(X, y)
    cramped.predict(X_test)
    monkeypatch.setattr(Kernel, "_coefficients", None)
    assert_allclose(cramped.predict(X_test), model.predict(X_test), atol=1e-5)
    assert cramped._model.predictor(model._options(model._model))._coefficients


def test_appending_works_out_only_the_new_rows_keys(monkeypatch):
    model, counts = tiny(NPTRegressor, max_context=50).fit(X, y), []
    real = StoredKeys._worked_out
    monkeypatch.setattr(
        StoredKeys, "_worked_out", lambda *given: counts.append(len(given[1])) or real(*given)
    )
    appended = model.with_context(X_test[:20], y_test[:20], append=True)
    answers = appended.predict(X_test)
    assert sum(counts) == 20
    assert_allclose(appended._with_model(replace(appended._model)).predict(X_test), answers, atol=1e-5)


@pytest.mark.slow_variants
def test_threads_can_share_a_model_and_only_one_builds_its_context(model, monkeypatch):
    parts = [X_test[i::6] for i in range(6)]
    expected = [model.predict(part) for part in parts]
    network = type(model._model.network)
    real, builders, meeting = network.encode_context, set(), threading.Barrier(2)

    def waiting_for_a_rival(*args):
        builders.add(threading.get_ident())
        with contextlib.suppress(threading.BrokenBarrierError):
            meeting.wait(timeout=0.5)
        return real(*args)

    monkeypatch.setattr(network, "encode_context", waiting_for_a_rival)
    model.set_params(max_context=5000, n_jobs=1)  # so that they race to build the context
    with ThreadPoolExecutor(6) as pool:
        assert_allclose(
            np.concatenate(list(pool.map(model.predict, parts))), np.concatenate(expected), atol=1e-10
        )
    assert len(builders) == 1


class TensorMemory(torch.overrides.TorchFunctionMode):
    """The bytes of the new tensors that are alive, which tracemalloc cannot see."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.alive[result.untyped_storage()] = result.untyped_storage().nbytes()
            self.peak = max(self.peak, sum(self.alive.values()))
        return result


def test_a_further_test_row_costs_less_memory_than_its_own_cells(monkeypatch):
    monkeypatch.setattr("npt_sklearn._networks.rows.BLOCK_CELLS", 2**15)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(15_000, 40)))
    model, peaks, left = tiny(NPTRegressor, n_estimators=1).fit(X[:50], X[0][:50]), [], []
    for n_rows in (5_000, 15_000):
        tracemalloc.start()
        with TensorMemory() as tensors:
            model.predict(X[:n_rows])
        peaks.append(tracemalloc.get_traced_memory()[1] + tensors.peak)
        left.append(sum(tensors.alive.values()))
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 10_000 < 40 * 8 / 2
    assert left[1] <= left[0]


def test_rounding_does_not_pick_the_rows_of_a_cell_that_overflows_its_region():
    model = tiny(NPTRegressor, max_context=12, transductive=False).fit(X, y)
    single, double = (model.set_params(precision=p).predict(X_test) for p in ("float32", "float64"))
    assert_allclose(single, double, atol=1e-3)
