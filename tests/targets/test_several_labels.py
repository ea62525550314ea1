import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from support import linear, tiny

from npt_sklearn import NPTClassifier, load

rng, (X, _) = np.random.default_rng(0), linear(1500, 0)
chances = expit(2 * X[["a", "b", "c"]].to_numpy() + [0, -2, 1])
Y = (rng.random(chances.shape) < chances).astype(int)


def fitted(Y, **params):
    return tiny(NPTClassifier, max_steps=80, **params).fit(X[:1000], Y[:1000])


def test_one_fit_gives_each_labels_probability(tmp_path):
    model = fitted(Y, scoring="f1_macro")
    probabilities = model.predict_proba(X[1000:])
    assert np.abs(probabilities - chances[1000:]).mean() < 0.07 and model.classes_.tolist() == [0, 1, 2]
    assert_array_equal(model.predict(X[1000:]), probabilities > 0.5)
    contributions, base = model.explain(X[1000:1020])
    assert_allclose(base + contributions.sum(1), probabilities[:20], atol=1e-4)
    assert np.abs(contributions).mean(0).argmax(0).tolist() == [0, 1, 2]
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model", "cpu").predict_proba(X[1000:]), probabilities)
    runtime = pytest.importorskip("onnxruntime")
    model.to_onnx(tmp_path / "model.onnx")
    inputs = {name: X[[name]].to_numpy()[1000:] for name in X}
    (found,) = runtime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], inputs)
    assert_allclose(found, probabilities, atol=2e-3)


def test_an_unknown_label_is_not_read_as_0():
    unknown = rng.random(Y.shape) < [0, 0.3, 0.6]
    probabilities = fitted(np.where(unknown, np.nan, Y)).predict_proba(X[1000:])
    assert_allclose(probabilities.mean(0), chances[1000:].mean(0), atol=0.05)
    assert np.abs(probabilities - chances[1000:]).mean() < 0.09


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="must hold 0, 1, or NaN.*MultiOutputClassifier"):
        fitted(2 * Y)
    with pytest.raises(ValueError, match="Column 1 of y is unknown in every row"):
        fitted(Y * [1, np.nan, 1])
    with pytest.raises(ValueError, match="class_weight needs one label"):
        fitted(Y, class_weight="balanced")


def test_a_scorer_does_not_take_two_labels_for_two_classes():
    model = fitted(Y[:, :2], scoring="roc_auc")
    assert np.abs(model.predict_proba(X[1000:]) - chances[1000:, :2]).mean() < 0.1
