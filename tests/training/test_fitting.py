import copy
import random

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from skorch import NeuralNet
from skorch import callbacks as cb
from support import answers, table, target_for, tiny

from npt_sklearn import NPTClassifier, NPTRegressor
from npt_sklearn._training import schedule

X, y = table()
labels = target_for(NPTClassifier, y)


class Raise(cb.Callback):
    def __init__(self, event="on_epoch_end", error=KeyboardInterrupt):
        self.event, self.error = event, error

    def initialize(self):
        setattr(self, self.event, self.fail)
        return self

    def fail(self, *args, **kwargs):
        raise self.error


class Poison(cb.Callback):
    def __init__(self, step):
        self.step = step

    def on_batch_begin(self, net, **_):
        if net.schedule_.step == self.step:
            net.module_.label_head.weight.data.fill_(np.nan)


@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor])
@pytest.mark.parametrize(
    "params",
    [{}, pytest.param({"optimizer": "lamb", "max_steps": 200}, marks=pytest.mark.slow), {"p_target": 1.0}],
    ids=str,
)
@pytest.mark.parametrize("architecture", ["compact", "paper"])
def test_it_learns(architecture, cls, params):
    X, y = table(300)
    y = target_for(cls, y)
    model = tiny(cls, architecture, **{"max_steps": 80, "batch_size": 64} | params).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.85
    assert isinstance(model.net_, NeuralNet) and model.n_steps_ == model.history_[-1]["step"]


@pytest.fixture(scope="module")
def usual(architecture):
    return tiny(NPTRegressor, architecture, p_target=0.4, max_steps=4).fit(X, y)


@pytest.mark.parametrize(
    "change",
    [
        {"n_estimators": 3},
        {"embedding_dim": 8},
        {"n_layers": 4},
        {"n_heads": 1},
        {"dropout": 0.4},
        {"p_feature": 0.4},
        {"p_target": 0.8},
        {"feature_loss_weight": 0.6},
        {"max_steps": 5},
        {"batch_size": 30},
        {"learning_rate": 0.01},
        {"weight_decay": 0.5},
        {"optimizer": "lamb"},
        {"validation_fraction": 0},
        {"validation_split": "last"},
        {"max_context": 40},
        {"random_state": 1},
    ],
    ids=str,
)
def test_each_parameter_has_an_effect(usual, change):
    assert not np.allclose(
        usual.predict(X), clone(usual).set_params(**change).fit(X, y).predict(X), atol=1e-6
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"architecture": "huge"}, "architecture must be 'compact' or 'paper'"),
        ({"effort": 0}, "effort must be a number above 0"),
        ({"n_layers": 3}, "n_layers must be an even"),
        ({"max_steps": 2.5, "p_feature": 1}, "p_feature must be .* max_steps must be"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"n_estimators": True}, "n_estimators"),
        ({"n_heads": 3}, "n_heads must divide embedding_dim"),
        ({"n_inducing": 4}, "n_inducing needs architecture='paper'"),
        ({"architecture": "paper", "p_target": 0}, "p_target must be above 0"),
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "no such GPU"),
        ({"categorical_features": 0}, "categorical_features must be a list"),
        ({"categorical_features": "colour"}, "categorical_features must be a list"),
        ({"skorch_callbacks": [print]}, "skorch_callbacks"),
    ],
)
def test_a_bad_parameter_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        tiny(NPTRegressor, **params).fit(X, y)


@pytest.mark.slow_variants
def test_the_other_architectures_optimiser_gives_another_model_that_learns_too(architecture):
    usual = tiny(NPTRegressor, architecture, max_steps=60).fit(X, y)
    other = clone(usual).set_params(optimizer="muon" if architecture == "paper" else "adamw").fit(X, y)
    assert other.score(X, y) > 0.7 and not np.allclose(other.predict(X), usual.predict(X), atol=1e-4)


def test_a_seed_fixes_the_model_and_global_state_is_left_alone(architecture):
    def world():
        flushes = float(torch.tensor(1e-30) * 1e-10) == 0
        states = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        return states, torch.get_num_threads(), torch.is_grad_enabled(), flushes

    model, before = tiny(NPTRegressor, architecture, dropout=0.2, n_jobs=2, max_steps=2), world()
    first = model.fit(X, y).predict(X)
    assert world() == before
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(99)
        np.testing.assert_array_equal(model.fit(X, y).predict(X), first)


@pytest.mark.parametrize("event", ["on_train_begin", "on_batch_end", "on_epoch_end", "on_train_end"])
def test_ctrl_c_reaches_the_caller_and_leaves_the_estimator_unfitted(event):
    model = tiny(NPTClassifier, skorch_callbacks=[cb.EarlyStopping(), Raise(event)])
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, labels)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert not hasattr(model, "n_features_in_")
    with pytest.raises(KeyboardInterrupt):
        GridSearchCV(model, {"p_feature": [0.1]}, cv=2).fit(X, labels)


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_failed_refit_leaves_the_model_as_it_was(warm_start):
    model = tiny(NPTRegressor).fit(X, y)
    before = model.predict(X)
    with pytest.raises(MemoryError):
        model.set_params(warm_start=warm_start, skorch_callbacks=[Raise(error=MemoryError)]).fit(X, -y)
    np.testing.assert_array_equal(model.set_params(max_context=999).predict(X), before)


def test_skorch_callbacks_work_and_are_left_unchanged(tmp_path):
    callbacks = [
        cb.EpochScoring("accuracy", lower_is_better=False),
        cb.EpochScoring("roc_auc", on_train=True, name="train_auc"),
        ("clip", cb.GradientNormClipping(5.0)),
        cb.LRScheduler("StepLR", step_size=1, gamma=0.9),
        cb.Checkpoint(dirname=tmp_path, f_pickle="net.pickle"),
        cb.PrintLog(sink=len),
    ]
    model = tiny(NPTClassifier, max_steps=50, skorch_callbacks=callbacks).fit(X, labels)
    last = model.net_.history[-1]
    assert last["accuracy"] > 0.8 and last["train_auc"] > 0.9 and last["event_lr"] < 0.02
    assert (tmp_path / "params.pt").exists()
    assert not hasattr(callbacks[0], "best_score_")


@pytest.mark.slow
def test_skorchs_early_stopping_ends_the_fit_without_an_interrupt():
    stop = cb.EarlyStopping(monitor="step", patience=2, load_best=True)
    model = tiny(NPTRegressor, max_steps=500, skorch_callbacks=[stop]).fit(X, y)
    assert len(model.history_) == 3 and np.isfinite(model.predict(X)).all()


def test_a_callback_may_hold_an_open_file_and_never_scores_a_row_without_a_label(tmp_path):
    with (tmp_path / "log").open("w") as log:
        scoring = cb.EpochScoring("r2", on_train=True, name="train_r2")
        callbacks = [scoring, cb.PrintLog(sink=log.write), cb.Freezer("cells*")]
        model = tiny(NPTRegressor, skorch_callbacks=callbacks).fit(X, y, X_unlabeled=X)
    assert "train_r2" in (tmp_path / "log").read_text()
    frozen = model.net_.module_.cells.weight
    model.set_params(skorch_callbacks=None, warm_start=True).fit(X, y)
    assert not torch.equal(model.net_.module_.cells.weight, frozen)


def test_a_callback_that_needs_validation_says_so():
    with pytest.raises(ValueError, match="EarlyStopping monitors 'valid_loss'"):
        tiny(NPTRegressor, validation_fraction=0, skorch_callbacks=[cb.EarlyStopping()]).fit(X, y)


@pytest.mark.slow_variants
def test_a_large_x_val_takes_no_room_in_the_batches(architecture):
    X_val, y_val = table(1500, seed=1)
    model = tiny(NPTRegressor, architecture).fit(X, y, X_val=X_val, y_val=y_val)
    without = tiny(NPTRegressor, architecture, validation_fraction=0).fit(X, y)
    assert model.settings_.batch_size == without.settings_.batch_size
    assert model.history_[0]["train_loss"] == pytest.approx(without.history_[0]["train_loss"], rel=0.3)


def test_on_noise_it_stops_early_and_keeps_the_best_weights():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 8)), rng.normal(size=600)
    given = {"X": X[:200], "y": y[:200], "X_val": X[200:400], "y_val": y[200:400]}
    model = tiny(NPTRegressor, max_steps=500, dropout=0.0, weight_decay=0.0).fit(**given)
    assert model.n_steps_ < 300
    assert model.history_[-1]["valid_loss"] > min(epoch["valid_loss"] for epoch in model.history_)
    assert model.score(X[400:], y[400:]) > -0.3

    class SpoilTheLastEpoch(cb.Callback):
        def on_batch_end(self, net, **_):
            if len(net.history) == len(model.history_):
                net.module_.label_head.bias.data.fill_(30)

    spoilt = clone(model).set_params(skorch_callbacks=[SpoilTheLastEpoch()]).fit(**given)
    assert spoilt.history_[-1]["valid_loss"] > model.history_[-1]["valid_loss"]
    np.testing.assert_allclose(spoilt.predict(X[200:]), model.predict(X[200:]), atol=1e-6)


def test_the_first_checks_of_a_long_schedule_need_not_gain():
    """No weight moves, so no check gains."""
    rng = np.random.default_rng(0)
    model = tiny(NPTRegressor, max_steps=1000, learning_rate=1e-12)
    model.fit(rng.normal(size=(100, 2)), rng.normal(size=100))
    assert 200 < model.n_steps_ < 500


def test_max_time_cuts_the_schedule_to_fit(monkeypatch):
    clock = [0.0]

    class Tick(cb.Callback):
        def on_batch_end(self, net, **_):
            clock[0] += 1

    monkeypatch.setattr(schedule.time, "monotonic", lambda: clock[0])
    model = tiny(
        NPTRegressor, max_steps=10**6, max_time=60, validation_fraction=0, skorch_callbacks=[Tick()]
    ).fit(X, y)
    assert 55 <= clock[0] <= 61 and model.net_.schedule_.progress == 1
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_time=3).fit(X, y)


@pytest.mark.parametrize("validation_fraction", [0, 0.1])
def test_divergence_is_never_silent(architecture, validation_fraction):
    model = tiny(NPTRegressor, architecture, max_steps=80, validation_fraction=validation_fraction)
    with pytest.warns(ConvergenceWarning, match="diverged"):
        model.set_params(skorch_callbacks=[Poison(25)]).fit(X, y)
    assert model.score(X, y) > 0.5
    with pytest.raises(ValueError, match="diverged.*learning_rate"):
        model.set_params(skorch_callbacks=[Poison(2)]).fit(X, y)


def test_warm_start_continues_from_the_weights(architecture):
    model = tiny(NPTRegressor, architecture, max_steps=10, warm_start=True).fit(X, y)
    first = model.predict(X)
    standing_still = copy.deepcopy(model).set_params(learning_rate=1e-9).fit(X, y)
    np.testing.assert_allclose(standing_still.predict(X), first, atol=1e-4)
    assert not np.allclose(model.fit(X, y).predict(X), first, atol=1e-2) and model.n_steps_ == 20
    assert model.history_[-1]["train_loss"] < model.history_[0]["train_loss"]
    with pytest.raises(ValueError, match="embedding_dim cannot change"):
        model.set_params(embedding_dim=8).fit(X, y)


def test_verbose_shows_each_long_stage(capfd, monkeypatch):
    monkeypatch.setattr("npt_sklearn._progress.DELAY", 0)
    many, target = table(600)
    tiny(NPTRegressor, max_context=8, verbose=1).fit(many, target).predict(many[:5])
    stages = "Reading columns", "Scaling numbers", "Dividing districts", "Encoding the context", "Predicting"
    shown = capfd.readouterr().err
    assert not [stage for stage in stages if stage not in shown]


def test_verbose_shows_one_bar(capfd):
    tiny(NPTRegressor, max_steps=30, verbose=1).fit(X, y)
    out, err = capfd.readouterr()
    assert out == "" and err.count("\n") == 1 and "100%" in err


@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor])
def test_x_val_replaces_the_split_and_joins_the_context(architecture, cls):
    target = target_for(cls, y)
    model = tiny(cls, architecture).fit(X[:90], target[:90], X_val=X[90:], y_val=target[90:])
    assert model.net_.history[-1, "batches", -1, "valid_batch_size"] == 2 * 30
    np.testing.assert_allclose(answers(model, X), answers(model.with_context(X, target), X), atol=1e-5)
    with pytest.raises(ValueError, match="together"):
        model.fit(X, target, X_val=X)
    with pytest.raises(ValueError, match="X_val.*colour"):
        model.fit(X, target, X_val=X.rename(columns={"colour": "hue"}), y_val=target)


def test_groups_keep_near_copies_from_flattering_the_validation_loss():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    X, y = rng.normal(size=(60, 4))[groups], rng.normal(size=60)[groups]
    X += rng.normal(0, 1e-3, X.shape)  # exact copies are found without groups
    leaky, grouped = (
        tiny(NPTRegressor, max_steps=80, validation_fraction=0.25).fit(X, y, groups=g) for g in (None, groups)
    )
    assert leaky.history_[-1]["valid_loss"] < 0.3 < grouped.history_[-1]["valid_loss"]


@pytest.mark.parametrize("n_groups", [1, 2])
def test_too_few_groups_to_learn_from_each_other_are_refused(architecture, n_groups):
    with pytest.raises(ValueError, match=f"groups has {n_groups} distinct"):
        tiny(NPTRegressor, architecture).fit(X, y, groups=np.arange(len(X)) % n_groups)
