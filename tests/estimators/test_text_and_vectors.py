import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import linear, rmse, tiny

from npt_sklearn import DataWarning, NPTClassifier, NPTImputer, NPTRegressor, load
from npt_sklearn._encoding.features import FeatureEncoder

LANGUAGES = {
    "english": (" ", "excellent", "terrible", list("abcdefghijklm")),
    "chinese": ("", "非常好", "很差劲", list("天地人山水火木金土日月星云")),
    "hindi": (" ", "शानदार", "बेकार", ["का", "मी", "नु", "ते", "सो", "रा", "पि"]),
}


def reviews(n_rows, language="english", seed=0):
    space, good, bad, letters = LANGUAGES[language]
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < 0.5
    fillers = [["".join(word) for word in row] for row in rng.choice(letters, (n_rows, 4, 3))]
    return pd.DataFrame(
        {
            "review": [
                space.join([*words[:2], good if liked else bad, *words[2:]])
                for words, liked in zip(fillers, y, strict=True)
            ]
        }
    ), y


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.slow_variants
def test_text_is_detected_and_used(language):
    model = tiny(NPTClassifier, max_steps=30).fit(*reviews(300, language))
    assert model.column_kinds_ == {"review": "text"} and model.score(*reviews(200, language, 1)) > 0.95


def test_misspelt_empty_and_huge_cells_are_read_and_the_file_stays_small(tmp_path):
    X, y = reviews(300)
    X.loc[0, "review"], X.loc[1, "review"] = " ".join(f"w{i}" for i in range(150_000)), None
    tiny(NPTClassifier, max_steps=30).fit(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model", device="cpu")
    assert (tmp_path / "model").stat().st_size < 1e6
    new, truth = reviews(200, seed=3)
    misspelt = new["review"].str.replace("excellent", "EXCELENT").str.replace("terrible", "terible")
    assert model.score(misspelt.to_frame(), truth) > 0.9
    assert np.isfinite(model.predict_proba([[""], [None], ["\ud800"], [7], ["z" * 10**6]])).all()
    with pytest.warns(DataWarning, match="'review' mostly has no word that fit met"):
        model.predict(reviews(20, "chinese")[0])


def test_text_without_signal_changes_nothing():
    X, y = linear(300, 1)
    without, with_text = (
        tiny(NPTRegressor).fit(table, y).predict(table) for table in (X, X.join(reviews(300, seed=1)[0]))
    )
    assert_array_equal(with_text, without)


def test_text_features_names_what_is_not_detected():
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.5
    X = pd.DataFrame({"code": [f"{'ZRQ' if label else 'KLM'}{i}" for i, label in enumerate(y)]})
    model = tiny(NPTClassifier, text_features=["code"], max_steps=30).fit(X[:300], y[:300])
    assert model.column_kinds_ == {"code": "text"} and model.score(X[300:], y[300:]) > 0.95
    with pytest.raises(ValueError, match="Both categorical_features and text_features name 'code'"):
        model.set_params(categorical_features=[0]).fit(X, y)
    with pytest.raises(ValueError, match="text_features has 'cod'"):
        tiny(NPTClassifier, text_features=["cod"]).fit(X, y)


@pytest.mark.parametrize("container", [np.array, list, tuple])
def test_a_vector_is_read_as_its_numbers_are(container):
    numbers = np.random.default_rng(0).normal(size=(30, 3))
    numbers[4], numbers[5, 1] = np.nan, np.nan
    X = pd.DataFrame({"v": [None if i == 4 else container(row.tolist()) for i, row in enumerate(numbers)]})
    encoder, flat = FeatureEncoder.from_state(FeatureEncoder.fit(X).get_state()), pd.DataFrame(numbers)
    assert encoder.kinds == {"v": "vector"}
    assert_array_equal(encoder.transform(X).numbers, FeatureEncoder.fit(flat).transform(flat).numbers)
    with pytest.raises(ValueError, match="'v' held 3 numbers a cell in fit, but now has a cell of 2"):
        encoder.transform(pd.DataFrame({"v": [[1, 2]]}))


def test_other_sequences_and_named_vectors_are_categories():
    X = pd.DataFrame({"tags": [("a", "b"), ("c", "d")] * 5, "size": [(2, 3), (4, 5)] * 5})
    assert FeatureEncoder.fit(X, {"categorical_features": ["size"]}).kinds == {
        "tags": "categorical",
        "size": "categorical",
    }


def test_vectors_are_learnt_from_and_filled():
    X, y = linear(300, 0.1)
    X = X[["a"]].assign(v=X[["b", "c"]].to_numpy().tolist())
    assert rmse(tiny(NPTRegressor, max_steps=60).fit(X, y).predict(X), y) < 0.6
    filled = tiny(NPTImputer).fit(X).transform(X[:2].assign(v=[[np.nan, 0.5], None]))["v"]
    assert filled[0][1] == 0.5 and np.isfinite(filled.tolist()).all() and type(filled[1]) is list


@pytest.mark.slow
def test_words_that_occur_once_do_not_set_new_rows_apart_from_the_training_rows():
    rng = np.random.default_rng(0)
    fine, letters = rng.random(800) < 0.5, rng.choice(list("abcdefghijklmnop"), (800, 5, 6))
    notes = [
        " ".join(["fine" if f else "poor", *map("".join, words)])
        for f, words in zip(fine, letters, strict=True)
    ]
    X = pd.DataFrame({"notes": notes, "x": rng.normal(size=800)})
    y = 2 * fine + X["x"]
    model = tiny(NPTRegressor, max_steps=60).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.95


def test_a_word_that_only_changes_a_slope_is_learnt():
    rng = np.random.default_rng(0)
    words = rng.choice(["red", "blue", "green", "big", "small", "old"], (700, 4))
    X = pd.DataFrame({"title": list(map(" ".join, words)), "x": rng.normal(size=700)})
    y = X["x"].where((words == "red").any(1), -X["x"])
    among_many = pd.DataFrame(rng.normal(size=(700, 34))).add_prefix("other").join(X)
    assert FeatureEncoder.fit(among_many, labels=y.to_numpy()[:, None]).sources.terms
    assert tiny(NPTRegressor, max_steps=100).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.7
