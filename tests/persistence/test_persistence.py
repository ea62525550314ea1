import copy
import datetime as dt
import enum
import io
import os
import pickle
import pickletools
import sys
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import GradientNormClipping
from support import answers, table, target_for, tiny

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor, _settings, load
from npt_sklearn._format import file
from npt_sklearn._model.regions import Regions

X, y = table()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npt"


@pytest.fixture(scope="module")
def regressor():
    return tiny(NPTRegressor).fit(X, y)


def through_file(model, path):
    model.save(path)
    return load(path, device="cpu")


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


ROUTES = [
    through_file,
    through_joblib,
    lambda m, _: pickle.loads(pickle.dumps(m)),
    lambda m, _: copy.deepcopy(m),
]


@pytest.mark.parametrize("route", ROUTES, ids=["save", "joblib", "pickle", "deepcopy"])
@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor])
def test_everything_survives(architecture, cls, route, path):
    target = target_for(cls, y)
    model = tiny(cls, architecture, max_context=60, max_steps=3).fit(
        X, target, np.arange(120), X_unlabeled=X[:9]
    )
    before, again = answers(model, X), route(model, path)
    assert type(again) is cls and again.get_params() == model.get_params()
    for name in "settings_", "history_", "n_steps_", "column_kinds_":
        assert getattr(again, name) == getattr(model, name)
    calls = [lambda m: answers(m, X), lambda m: m.embed(X), lambda m: m.neighbors()[1]]
    calls += [lambda m: answers(m.with_context(X[:30], target[:30]), X)]
    calls += [lambda m: m.predict(X, quantiles=[0.1, 0.9])] * (cls is NPTRegressor)
    for call in calls:
        assert_array_equal(call(again), call(model))
    assert_array_equal(answers(model, X), before)
    assert again.set_params(warm_start=True).fit(X, target).n_steps_ == 6


@pytest.mark.parametrize("route", ROUTES[:3], ids=["save", "joblib", "pickle"])
def test_an_imputer_survives(architecture, route, path):
    imputer = tiny(NPTImputer, architecture).fit(X)
    pd.testing.assert_frame_equal(route(imputer, path).transform(X), imputer.transform(X))


@pytest.mark.parametrize("max_time", [None, 1000], ids=["divided in fit", "left to the first call"])
@pytest.mark.slow_variants
def test_the_regions_are_stored_and_divided_anew_only_for_another_size(path, monkeypatch, max_time):
    model = tiny(NPTRegressor, max_context=8, max_time=max_time, max_steps=2).fit(*table(600))
    again, expected = through_file(model, path), model.predict(X)
    assert again._model.regions.partition.parts[0].parts, "districts of regions"
    monkeypatch.setattr(Regions, "divide", lambda *_: pytest.fail("divided again"))
    for each in again, pickle.loads(pickle.dumps(model)), through_file(again, path):
        assert_array_equal(each.predict(X), expected)
    monkeypatch.undo()
    assert_array_equal(*(each.set_params(max_context=50).predict(X) for each in (again, model)))
    assert_array_equal(*(each.with_context(X, y).predict(X) for each in (through_file(model, path), model)))


@pytest.mark.parametrize(
    "damage",
    [{"rows": lambda rows: [each + 1 for each in rows]}, {"partition": lambda tree: tree | {"parts": []}}],
)
def test_regions_that_do_not_match_the_rows_are_refused(path, monkeypatch, damage):
    model = tiny(NPTRegressor, max_context=50, max_steps=1).fit(X, y)
    state = file.model_state(model._model)
    state["regions"] |= {name: change(state["regions"][name]) for name, change in damage.items()}
    monkeypatch.setattr(file, "model_state", lambda model: state)
    with pytest.raises(ValueError, match="altered.*regions"):
        through_file(model, path)


@pytest.mark.parametrize(
    "pair",
    [
        ("=1+1", "ü\n"),
        (b"a", b"\xff"),
        (2**70, -1),
        (True, False),
        (dt.date(2020, 1, 1), dt.date(2021, 1, 1)),
        (Decimal(1), "x"),
    ],
    ids=ascii,
)
def test_labels_levels_and_names_come_back_exactly(pair, path):
    values = pd.Series(list(pair) * 10, dtype=object)
    frame = pd.DataFrame({("a", 1): values, ("b", 2): np.arange(20)}).set_axis(
        pd.Index([("a", 1), 2.5], dtype=object, tupleize_cols=False), axis=1
    )
    model = tiny(NPTClassifier, class_weight={pair[0]: 2.0}, categorical_features=[0]).fit(frame, values)
    again = through_file(model, path)
    assert [(type(c), c) for c in again.classes_] == [(type(c), c) for c in model.classes_]
    assert again.column_kinds_ == {("a", 1): "categorical", 2.5: "numeric"} and again.class_weight == {
        pair[0]: 2.0
    }
    assert_array_equal(again.predict_proba(frame), model.predict_proba(frame))


class Quick(NPTRegressor):
    def __init__(self, effort=3):
        super().__init__(max_steps=effort, n_estimators=1)
        self.effort = effort


@pytest.mark.parametrize("n_rows", [1, 120])
def test_a_subclass_with_parameters_of_its_own_is_saved_as_our_class(path, n_rows):
    model = Quick().fit(X[:n_rows], y[:n_rows])
    again = through_file(model, path)
    assert type(again) is NPTRegressor and again.max_steps == 3
    assert_allclose(again.predict(X), model.predict(X), atol=0.05)


class Mood(enum.Enum):
    UP, DOWN = "up", "down"


def test_labels_of_a_users_own_type_can_be_pickled_but_not_saved(path):
    model = tiny(NPTClassifier).fit(X, [Mood.UP, Mood.DOWN] * 60)
    assert list(pickle.loads(pickle.dumps(model)).predict(X)) == list(model.predict(X))
    with pytest.raises(TypeError, match="Mood"):
        model.save(path)
    assert not path.exists()


def test_a_pickle_names_none_of_our_internals(regressor):
    listing = io.StringIO()
    pickletools.dis(pickle.dumps(regressor), listing)
    mentions = [line for line in listing.getvalue().splitlines() if "npt_sklearn" in line or "torch" in line]
    assert len(mentions) == 1 and mentions[0].endswith("'npt_sklearn'")


def test_a_pickle_keeps_callbacks_routing_and_set_output_and_save_warns(path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            tiny(NPTRegressor, skorch_callbacks=[GradientNormClipping(3.0)])
            .set_fit_request(groups="site")
            .fit(X, y)
        )
        again = pickle.loads(pickle.dumps(model))
        assert again.get_metadata_routing().fit.requests["groups"] == "site"
    assert again.skorch_callbacks[0].gradient_clip_value == 3.0
    with pytest.warns(UserWarning, match="skorch_callbacks"):
        assert through_file(model, path).skorch_callbacks is None
    imputer = tiny(NPTImputer).set_output(transform="pandas").fit(np.eye(5))
    assert isinstance(copy.deepcopy(imputer).transform(np.eye(5)), pd.DataFrame)


def test_a_pickle_from_a_gpu_falls_back_to_the_cpu(regressor):
    pickled = pickle.dumps(copy.deepcopy(regressor).set_params(device="cuda:99"))
    with pytest.warns(UserWarning, match="CPU"):
        assert_array_equal(pickle.loads(pickled).predict(X), regressor.predict(X))


def test_new_defaults_cannot_alter_a_saved_model(path, monkeypatch):
    model = NPTRegressor(max_steps=3, device="cpu").fit(X, y)
    model.save(path)
    without_defaults = _settings._ARCHITECTURES["compact"]._replace(defaults=None)
    monkeypatch.setitem(_settings._ARCHITECTURES, "compact", without_defaults)
    assert_array_equal(load(path, device="cpu").predict(X), model.predict(X))


def test_a_cut_lengthened_or_foreign_file_gets_the_likely_causes_and_their_fixes(regressor, path):
    regressor.save(path)
    whole = path.read_bytes()
    cut = [whole[:size] for size in (0, 5, 20, 300, len(whole) // 2, -1)]
    tensors = [safetensors.numpy.save({"w": np.ones(3)}, metadata) for metadata in (None, {"format": "pt"})]
    for content in *cut, whole + b"more", pickle.dumps(regressor), b"a,b\n1,2\n" * 9, *tensors:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="cut short, altered, or not a model.*Copy it again.*pickle"):
            load(path)


def test_any_altered_byte_is_noticed(regressor, path):
    regressor.save(path)
    whole = path.read_bytes()
    for position in range(60, len(whole), len(whole) // 150):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        with pytest.raises(ValueError, match="altered"):
            load(path)


def test_a_missing_file_or_a_folder_is_an_os_error(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        load(path)
    path.mkdir()
    with pytest.raises((IsADirectoryError, PermissionError), match=path.name):  # the second on Windows
        load(path)


def test_a_loaded_model_no_longer_needs_its_file(regressor, path):
    again = through_file(regressor, path)
    path.write_bytes(bytes(path.stat().st_size))
    assert_array_equal(again.predict(X), regressor.predict(X))


def test_a_newer_file_or_pickle_says_so(regressor, path, monkeypatch):
    monkeypatch.setattr(file, "VERSION", 99)
    regressor.save(path)
    monkeypatch.undo()
    with pytest.raises(ValueError, match="format 99 by a newer"):
        load(path)
    state = regressor.__getstate__()
    state["_model"]["version"] = 99
    with pytest.raises(ValueError, match="format 99 by a newer"):
        NPTRegressor().__setstate__(state)


@pytest.mark.parametrize("size", ["n_estimators", "embedding_dim", "n_layers"])
def test_sizes_are_checked_before_anything_is_allocated(regressor, path, monkeypatch, size):
    state = file.model_state(regressor._model)
    state["settings"][size] = 10**7
    monkeypatch.setattr(file, "model_state", lambda model: state)
    regressor.save(path)
    with pytest.raises(ValueError, match="altered.*(should be an array|layers)"):
        load(path)


def test_a_full_disk_leaves_the_earlier_file_whole(regressor, path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        regressor.save(path)
    assert path.read_bytes() == b"earlier" and os.listdir(path.parent) == [path.name]


def test_a_later_version_upgrades_this_ones_file_and_pickle(regressor, path, monkeypatch):
    regressor.save(path)
    pickled, upgrading = pickle.dumps(regressor), sys.modules["npt_sklearn._format.upgrade"]
    monkeypatch.setitem(
        upgrading._STEPS,
        upgrading.VERSION,
        lambda state: state | {"table": state["table"] | {"n_given": 500}},
    )
    monkeypatch.setattr(upgrading, "VERSION", upgrading.VERSION + 1)
    monkeypatch.setitem(upgrading.ADDED_PARAMETERS, "verbose", 7)
    for again in load(path, device="cpu"), pickle.loads(pickled):
        assert_array_equal(again.predict(X), regressor.predict(X))
        assert len(again.neighbors()[1]) == 500 and again.verbose == 0


def test_a_stored_estimator_gains_the_value_that_keeps_its_behaviour_for_a_new_parameter(path, monkeypatch):
    model = tiny(NPTRegressor).fit(X, y)
    monkeypatch.setattr(NPTRegressor, "_own_params", lambda self: {"skorch_callbacks": None})
    model.save(path)
    monkeypatch.undo()
    del model.verbose
    pickled, added = pickle.dumps(model), sys.modules["npt_sklearn._format.upgrade"].ADDED_PARAMETERS
    monkeypatch.setitem(added, "verbose", 7)
    monkeypatch.setitem(added, "class_weight", "balanced")
    for again in load(path, device="cpu"), pickle.loads(pickled):
        assert sklearn.clone(again).get_params()["verbose"] == 7 and not hasattr(again, "class_weight")


def test_a_model_keeps_its_own_constants(regressor, path, monkeypatch):
    state = file.model_state(regressor._model)
    state["settings"]["constants"]["scale_rate"] = 3.0
    monkeypatch.setattr(file, "model_state", lambda model: state)
    changed = through_file(regressor, path)
    assert not np.allclose(changed.predict(X), regressor.predict(X), atol=0.01)
    assert changed.set_params(warm_start=True).fit(X, y).settings_.constants.scale_rate == 3.0
    state["settings"]["constants"]["kmeans_steps"] = 10**12
    with pytest.raises(ValueError, match="altered.*kmeans_steps"):
        through_file(regressor, path)


def test_a_size_beyond_the_integers_of_json_survives(path):
    model = tiny(NPTRegressor, max_context=2**62, max_steps=1).fit(X, y)
    assert through_file(model, path).settings_.max_context == 2**62
