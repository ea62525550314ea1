"""neighbors, with_context, embed, X_unlabeled and inspection."""

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from skorch.callbacks import PrintLog
from support import table, target_for, tiny

from npt_sklearn import NPTClassifier, NPTRegressor, inspection

matplotlib.use("Agg")


def clusters(n_rows, seed):
    """Forty tight clusters, each with a label that says nothing of its neighbours'."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    centres, labels, cluster = fixed.normal(size=(40, 4)), fixed.normal(size=40), rng.permutation(n_rows) % 40
    return centres[cluster] + rng.normal(0, 0.02, (n_rows, 4)), labels[cluster], cluster


X, y, cluster = clusters(160, seed=1)
X_test, y_test, cluster_test = clusters(40, seed=2)


@pytest.fixture(scope="module")
def model(architecture):
    params = {"max_steps": 150, "p_target": 0.25, "embedding_dim": 8, "transductive": False}
    params |= {"learning_rate": 0.003, "validation_fraction": 0}
    return tiny(NPTRegressor, architecture, **params).fit(X, y)


@pytest.fixture(scope="module")
def compact():
    return tiny(NPTRegressor, max_steps=80, transductive=False).fit(X, y)


@pytest.mark.slow_variants
def test_neighbours_come_with_falling_shares_of_the_attention(model):
    weights, indices = model.neighbors(X_test, 160)
    assert (np.diff(weights) <= 0).all() and (np.sort(indices) == np.arange(160)).all()
    assert_allclose(weights.sum(1), 1, atol=1e-5)
    with pytest.raises(ValueError, match="only 160 labelled rows"):
        model.neighbors(X_test, 161)
    with pytest.raises(ValueError, match="n_neighbors must be"):
        model.neighbors(X_test, 0)


def test_training_rows_leave_themselves_out(model):
    weights, indices = model.neighbors(n_neighbors=159)
    assert (indices != np.arange(160)[:, None]).all()
    assert_allclose(weights.sum(1), 1, atol=1e-5)


def test_neighbours_are_the_rows_of_the_same_cluster(compact):
    assert (cluster[compact.neighbors(X_test, 1)[1][:, 0]] == cluster_test).mean() > 0.8


def test_removing_the_neighbours_moves_a_prediction_more_than_removing_other_rows(model):
    rng, moves = np.random.default_rng(0), []
    for row, top in zip(X_test[:10, None], model.neighbors(X_test[:10], 8)[1], strict=True):
        contexts = (np.delete(np.arange(160), gone) for gone in (top, rng.choice(160, 8, replace=False)))
        moves.append(
            [abs(model.with_context(X[kept], y[kept]).predict(row) - model.predict(row)) for kept in contexts]
        )
    near, other = np.mean(moves, (0, 2))
    assert near > 2 * other


def test_with_context_makes_a_new_estimator_and_leaves_the_old_one(model):
    before = model.predict(X_test)
    assert_allclose(model.with_context(X, y).predict(X_test), before, atol=1e-5)
    assert not np.allclose(model.with_context(X, -y).predict(X_test), before, atol=0.01)
    assert_array_equal(model.predict(X_test), before)


def test_a_context_may_lack_a_class_but_not_bring_a_new_one(architecture):
    X, y = table()
    labels = target_for(NPTClassifier, y)
    model = tiny(NPTClassifier, architecture).fit(X, labels)
    assert model.with_context(X[labels == "low"], labels[labels == "low"]).predict_proba(X).shape == (120, 2)
    with pytest.raises(ValueError, match="middle"):
        model.with_context(X[:1], ["middle"])


def test_with_p_target_of_one_no_label_is_read_at_prediction(architecture):
    model = tiny(NPTRegressor, architecture, p_target=1).fit(X, y)
    assert_array_equal(model.with_context(X, y[::-1]).predict(X_test), model.predict(X_test))


def test_an_embedding_depends_on_its_row_alone_and_is_informative(model):
    vectors = model.embed(X_test)
    assert_allclose(model.with_context(X[:9], -y[:9]).embed(X_test[:5]), vectors[:5], atol=1e-4)
    assert LinearRegression().fit(model.embed(X), y).score(vectors, y_test) > 0.5


def test_unlabelled_rows_join_the_feature_loss_and_the_context_but_are_no_neighbours(architecture):
    def fit(extra):
        return tiny(NPTRegressor, architecture, transductive=False).fit(X[:60], y[:60], X_unlabeled=extra)

    model = fit(X[60:])
    assert not np.allclose(model.embed(X_test), fit(-X[60:]).embed(X_test), atol=1e-4)
    assert not np.allclose(
        model.predict(X_test), model.with_context(X[:60], y[:60]).predict(X_test), atol=1e-5
    )
    assert model.neighbors(X[60:])[1].max() < 60 and model.neighbors()[1].shape == (60, 5)

    def untrained_loss(extra):
        params = {"feature_loss_weight": 0.9, "p_feature": 0.5, "learning_rate": 1e-9}
        model = tiny(NPTRegressor, architecture, **params).fit(X[:60], y[:60], X_unlabeled=extra)
        return model.history_[0]["train_loss"]

    assert untrained_loss(4 * X[60:]) > 2 * untrained_loss(X[60:])  # far-out cells are hard to restore


def test_unlabelled_rows_never_push_labelled_ones_out_of_the_context(architecture):
    model = tiny(NPTRegressor, architecture, max_context=30).fit(X[:25], y[:25], X_unlabeled=X)
    assert (np.sort(model.neighbors(X_test, 25)[1]) == np.arange(25)).all()


def test_the_neighbours_of_training_rows_line_up_with_the_rows_given_to_fit():
    kept = np.arange(160) % 4 < 3
    model = tiny(NPTRegressor).fit(X, y, sample_weight=kept, X_val=X_test, y_val=y_test)
    weights, indices = model.neighbors(n_neighbors=1)
    assert np.isnan(weights[~kept]).all() and (indices[~kept] == -1).all()
    assert (np.r_[cluster, cluster_test][indices[kept, 0]] == cluster[kept]).mean() > 0.6


def test_row_corruption_tells_a_model_that_reads_other_rows_from_one_that_cannot(compact):
    result = inspection.row_corruption(compact, X_test, y_test, random_state=0)
    assert result.clean_error == pytest.approx(np.sqrt(np.mean((compact.predict(X_test) - y_test) ** 2)))
    assert result.increase > 1 and result.corrupted_errors.shape == (3,)
    blind = compact.with_context(X[:1], y[:1])  # one row, which no shuffle can change
    assert inspection.row_corruption(blind, X_test, y_test).increase == pytest.approx(0, abs=1e-9)


def test_row_corruption_gives_a_classifiers_log_loss(architecture):
    model = tiny(NPTClassifier, architecture, transductive=False).fit(X, y > 0)
    expected = -np.log(model.predict_proba(X_test)[np.arange(40), (y_test > 0).astype(int)]).mean()
    assert inspection.row_corruption(model, X_test, y_test > 0).clean_error == pytest.approx(expected)
    with pytest.raises(TypeError, match="last step"):
        inspection.row_corruption(LinearRegression(), X, y)


def test_the_history_display_draws_the_history(architecture):
    model = tiny(NPTRegressor, architecture, max_steps=30).fit(X, y)
    display = inspection.TrainingHistoryDisplay.from_estimator(model)
    assert list(display.lines_[1].get_ydata()) == [epoch["valid_loss"] for epoch in model.history_]
    assert display.figure_ is display.ax_.figure


def test_the_neighbours_display_shows_each_rows_label_as_plain_text():
    labels = np.where(y > 0, r"$\high$", "low")
    model = tiny(NPTClassifier).fit(X, labels, sample_weight=np.arange(160) % 2)
    display = inspection.NeighborsDisplay.from_estimator(model, X_test[:1], n_neighbors=30)
    display.figure_.canvas.draw()
    (weights,), (indices,) = model.neighbors(X_test[:1], 30)
    assert [text.get_text() for text in display.ax_.texts] == list(labels[indices])
    assert_allclose([bar.get_width() for bar in display.bars_], weights)
    with pytest.raises(ValueError, match="one row"):
        inspection.NeighborsDisplay.from_estimator(model, X_test)


def test_row_corruption_keeps_the_balance_of_class_weights():
    rng = np.random.default_rng(0)
    noise, rare = rng.normal(size=(600, 3)), rng.random(600) < 0.1
    model = tiny(NPTClassifier, class_weight="balanced", learning_rate=1e-4).fit(noise[:300], rare[:300])
    assert abs(inspection.row_corruption(model, noise[300:], rare[300:], random_state=0).increase) < 0.15


def test_with_context_leaves_the_original_alone_and_copies_no_callback(tmp_path):
    with (tmp_path / "log").open("w") as log:
        model = tiny(NPTRegressor, skorch_callbacks=[PrintLog(sink=log.write)]).fit(X, y)
        model.skorch_callbacks[0].file = log
        before, other = model.predict(X_test), model.with_context(X[:9], y[:9])
        inspection.row_corruption(model, X_test, y_test)
    assert not np.allclose(other.predict(X_test), before)
    assert_array_equal(model.predict(X_test), before)
    assert model.transductive


def test_a_replaced_context_leaves_no_earlier_row_in_the_saved_file(tmp_path):
    X = np.random.default_rng(0).normal(size=(350, 3))
    model = tiny(NPTClassifier).fit(X[:300], X[:300, 0] > 0)
    earlier = [row.tobytes() for row in model._model.table.rows.numbers.numpy()]
    model.with_context(X[300:], X[300:, 0] > 0).save(tmp_path / "new")
    model.save(tmp_path / "old")
    old, new = ((tmp_path / name).read_bytes() for name in ("old", "new"))
    assert all(row in old for row in earlier) and not any(row in new for row in earlier)
