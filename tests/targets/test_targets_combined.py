"""The kinds of target beside weights, constraints and warm starts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import linear, tiny

from npt_sklearn import NPTClassifier, NPTRegressor, NPTSurvival
from npt_sklearn._estimators import survival

X, y = linear(120, 0.3)
TIMES = np.random.default_rng(0).exponential(np.exp(-y / 3))


def followed_until(end):
    return np.c_[end > TIMES, TIMES.clip(max=end)]


def test_a_row_is_scored_by_the_labels_that_are_known():
    model = tiny(NPTClassifier).fit(X, np.c_[y > 0, y > 1])
    labels = model.predict(X).astype(float)
    labels[:30, 0], labels[20:50, 1] = np.nan, 1 - labels[20:50, 1]
    assert model.score(X, labels) == 90 / 120
    assert model.score(X, labels, sample_weight=np.arange(120) < 40) == 20 / 40


def test_in_the_concordance_a_weight_counts_as_copies(monkeypatch):
    monkeypatch.setattr(survival, "COMPARED_ROWS", 16)
    labels, counts = followed_until(2).round(1), np.arange(120) % 4
    model, copies = tiny(NPTSurvival).fit(X, labels), np.repeat(np.arange(120), counts)
    assert model.score(X, labels, counts) == pytest.approx(model.score(X.iloc[copies], labels[copies]))
    assert model.score(X, labels, counts) != model.score(X, labels)


def test_a_warm_start_refuses_events_that_its_curves_do_not_reach():
    model = tiny(NPTSurvival, warm_start=True).fit(X, followed_until(0.5))
    assert model.fit(X, followed_until(0.51)).n_steps_ > 12
    with pytest.raises(ValueError, match="curves that end at time 0.4.*warm_start=False"):
        model.fit(X, followed_until(9))


def test_an_answer_cannot_fall_with_its_offset():
    with pytest.raises(ValueError, match="falls with 'b', but as the offset_feature"):
        tiny(NPTRegressor, offset_feature="b", monotonic_cst={"b": -1}).fit(X, y)


@pytest.mark.filterwarnings("ignore:No column of X")
def test_without_features_the_curve_is_that_of_the_weighted_rows():
    blank, weights = np.ones((120, 1)), np.where(TIMES > 1, 5.0, 1.0)
    model = tiny(NPTSurvival).fit(blank, followed_until(3), weights)
    expected = [np.average(time < TIMES, weights=weights) for time in (0.5, 1, 2)]
    assert_allclose(model.predict_survival_function(blank[:1], [0.5, 1, 2])[0], expected, atol=0.02)


@pytest.mark.filterwarnings("ignore:No column of X")
def test_without_features_a_label_has_its_rate_among_the_known_ones():
    blank, labels = np.ones((120, 1)), np.c_[y > 0, y > -1].astype(float)
    labels[:80, 1] = np.nan
    answers = tiny(NPTClassifier).fit(blank, labels).predict_proba(blank[:1])
    assert_allclose(answers[0], np.nanmean(labels, 0), atol=0.02)
