import numpy as np
import pytest
import torch
from sklearn import metrics
from support import linear, rmse, table, tiny

from npt_sklearn import DataWarning, NPTClassifier, NPTRegressor, load
from npt_sklearn._targets.tweedie import Tweedie
from npt_sklearn._training import validation
from npt_sklearn._training.batches import draw_batches

rng = np.random.default_rng(0)
X, signal = linear(1500, 0)
mean = np.exp(signal / 3)
TARGETS = {
    "poisson": rng.poisson(mean),
    "gamma": rng.gamma(4, mean / 4),
    "tweedie": rng.gamma(rng.poisson(mean), 1),
}


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.slow_variants
def test_a_log_link_loss_is_the_deviance_and_learns_the_mean(name, tmp_path):
    y, power = TARGETS[name].astype(float), Tweedie.parameter_in({"loss": name, "tweedie_power": 1.5})
    errors = Tweedie.fit(y, None, name, power).errors(*(torch.from_numpy(a[:, None]) for a in (mean, y)))
    assert errors.mean().item() == pytest.approx(metrics.mean_tweedie_deviance(y, mean, power=power))
    tiny(NPTRegressor, loss=name, max_steps=60).fit(X[:1200], y[:1200]).save(tmp_path / "model")
    model = load(tmp_path / "model", device="cpu")
    predicted = model.predict(X[1200:])
    assert np.median(np.abs(np.log(predicted / mean[1200:]))) < 0.25
    assert model.predict(X, quantiles=[0.01]).min() >= 0


def test_absolute_error_finds_the_median_among_outliers():
    y = signal + 1000 * (rng.random(1500) < 0.07)
    predicted = (
        tiny(NPTRegressor, loss="absolute_error", max_steps=80).fit(X[:1200], y[:1200]).predict(X[1200:])
    )
    assert np.abs(predicted - signal[1200:]).mean() < 0.4


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.slow_variants
def test_a_log_link_loss_learns_a_target_that_varies_little_around_its_mean(name):
    y = 1013 + signal + rng.normal(size=1500)
    model = tiny(NPTRegressor, loss=name, max_steps=60, validation_fraction=0).fit(X[:1200], y[:1200])
    assert rmse(model.predict(X[1200:]), 1013 + signal[1200:]) < 0.45
    with pytest.raises(ValueError, match=f"loss='{name}' needs targets"):
        model.with_context(X[:2], [1013, -1])


def test_absolute_error_is_blind_to_rounding_dust_on_the_zeros():
    y = np.where(signal > 3.6, 100 + signal, 0)
    exact, dusty = (
        tiny(NPTRegressor, loss="absolute_error").fit(X, y + dust).predict(X[:50])
        for dust in (0, 1e-9 * rng.normal(size=1500))
    )
    np.testing.assert_allclose(dusty, exact, atol=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("batch_size", [32, 200])
@pytest.mark.slow_variants
def test_one_huge_target_is_no_divergence(batch_size):
    y = np.r_[signal[:299], 1e6]
    tiny(NPTRegressor, loss="absolute_error", max_steps=40, batch_size=batch_size).fit(X[:300], y)


@pytest.mark.parametrize("scoring", ["roc_auc", "accuracy", "neg_log_loss", "f1"])
def test_a_classifiers_scorer_is_refused_for_a_regressor(scoring):
    with pytest.raises(ValueError, match=f"scoring='{scoring}' cannot score this estimator"):
        tiny(NPTRegressor, scoring=scoring).fit(X[:100], signal[:100])


def test_a_warm_start_that_lacks_classes_names_them():
    y = np.array(list("abcde"))[np.arange(200) % 5]
    model = tiny(NPTClassifier, warm_start=True, max_steps=2).fit(X[:200], y)
    with pytest.warns(DataWarning, match="no row of the classes 'd', 'e'"):
        model.fit(X[:200][y < "d"], y[y < "d"])


@pytest.mark.parametrize(
    ("params", "y", "cause"),
    [
        ({"loss": "poisson"}, [1, -2, 3], "of 0 or more, but y has -2 in row 1"),
        ({"loss": "gamma"}, [1, 0, 3], "above 0.*loss='tweedie'"),
        ({"loss": "tweedie"}, [0, 0, 0], "0 in every row"),
        ({"tweedie_power": 0.5}, [1, 2, 3], "from 1 to 2"),
        ({"scoring": "best"}, [1, 2, 3], "scoring must be"),
        ({"scoring": metrics.r2_score}, [1, 2, 3], "scoring must be a scorer"),
    ],
)
def test_what_a_loss_cannot_take_is_refused(params, y, cause):
    with pytest.raises(ValueError, match=cause):
        NPTRegressor(**params).fit([[0], [1], [2]], y)


def test_a_scorer_picks_the_weights_and_sees_the_users_own_rows_and_units(tmp_path):
    X, y = table(200)

    def worst(estimator, rows, truth):
        np.testing.assert_array_equal(truth, 100 * y[rows.index])
        return metrics.mean_squared_error(truth, estimator.predict(rows))

    models = [
        tiny(NPTRegressor, scoring=s, max_steps=60, p_target=1.0).fit(X, 100 * y) for s in (worst, "r2")
    ]
    by_worst, by_best = (metrics.mean_squared_error(100 * y, model.predict(X)) for model in models)
    assert by_worst > 3 * by_best
    with pytest.warns(UserWarning, match="leaves out scoring"):
        models[0].save(tmp_path / "model")


@pytest.mark.parametrize(
    "scoring", ["f1", "average_precision", metrics.make_scorer(metrics.recall_score)], ids=str
)
@pytest.mark.slow_variants
def test_the_second_class_is_the_positive_one_whatever_the_labels(scoring):
    X, y = table(200)
    scores = [
        tiny(NPTClassifier, scoring=scoring).fit(X, np.where(y > 2, *labels)).net_.history[:, "member_scores"]
        for labels in ((1, 0), (2, 1), ("yes", "no"))
    ]
    assert scores[0] == scores[1] == scores[2]


@pytest.mark.slow
def test_a_rare_class_is_in_every_batch_and_validation_set_and_keeps_its_rate(monkeypatch):
    monkeypatch.setattr(validation, "MAX_SCORED_ROWS", 500)
    X, signal = linear(20_000, 2)
    y, seen = signal > np.quantile(signal, 0.995), []
    real = validation.Validation.__init__
    monkeypatch.setattr(
        validation.Validation, "__init__", lambda self, *args: seen.append(self) or real(self, *args)
    )
    model = tiny(NPTClassifier, max_steps=100).fit(X, y)
    (held,), rare = seen, seen[0].truth.labels[..., 1]
    assert rare.sum(1).min() >= 8 and (
        (rare * held.weights).sum() / held.weights.sum()
    ).item() == pytest.approx(0.005, rel=0.3)
    batches = draw_batches(
        held.table, model.net_.module_, model.settings_.batch_size, torch.Generator().manual_seed(0)
    )
    assert all(y[next(batches)].any() for _ in range(100))
    assert model.predict_proba(linear(5000, 2, 1)[0])[:, 1].mean() == pytest.approx(0.005, rel=0.4)


def test_scoring_without_rows_to_score_is_refused():
    X, y = linear(60, 0.1)
    model = tiny(NPTRegressor, scoring="r2", validation_fraction=0)
    with pytest.raises(ValueError, match="scoring needs rows to score"):
        model.fit(X, y)
    assert "valid_loss" in model.fit(X[:40], y[:40], X_val=X[40:], y_val=y[40:]).history_[-1]


def test_an_answer_may_have_a_sign_that_only_y_val_had():
    X, y = linear(200, 0.1)
    model = tiny(NPTRegressor, max_steps=40).fit(X[y > 0], y[y > 0], X_val=X[y < 0], y_val=y[y < 0])
    assert model.predict(X[y < -2], quantiles=[0.5]).max() < 0
