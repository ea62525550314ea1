"""Tables as people have them at work: with text, exposures or a time order."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from harness import inputs
from harness.fitting import finish_importing_torch
from harness.study import Rows, Split, study
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_poisson_deviance
from sklearn.pipeline import make_pipeline

N_STEPS = 5
TEXT = "review"
EXPOSURE_ROWS = 40_000


@study("king_county,bank_marketing")
def append(split: Split) -> Rows:
    """The error over a test period of five steps, with the model appended to, or refitted, after each."""
    X, y, split = split.dataset.X, split.dataset.y, Split(split.dataset.split_last())
    ends = np.linspace(len(split.y_train), len(y), N_STEPS + 1).astype(int)
    finish_importing_torch()
    first = split.fit(validation_split="last", transductive=False)
    updates = {
        "appended": lambda model, start, end: model.with_context(X[start:end], y[start:end], append=True),
        "refitted": lambda model, start, end: split.npt(**first.get_params()).fit(X[:end], y[:end]),
    }
    row = {"no update": split.error_of(first)}
    for name, update in updates.items():
        model, seconds, answers = first, 0.0, []
        for step in range(N_STEPS):
            began = time.process_time()
            model = update(model, ends[step - 1], ends[step]) if step else model
            answers.append(split.predict(model, X[ends[step] : ends[step + 1]]))
            seconds += time.process_time() - began if step else 0
        row |= {name: split.error(np.concatenate(answers)), f"{name}, s a step": seconds / (N_STEPS - 1)}
    yield row


@study("fine_foods")
def embeddings(split: Split) -> Rows:
    """Our own reading of text, beside TF-IDF, and with vectors. It needs sentence-transformers."""
    from sentence_transformers import SentenceTransformer

    texts = split.dataset.X[[TEXT]]
    vectors = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(list(texts[TEXT]))
    both = texts.assign(embedding=list(vectors))
    words = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), LogisticRegression(C=10)
    )
    words.fit(split.X_train[TEXT], split.y_train)
    row = {"logistic regression on TF-IDF": split.error(split.predict(words, split.X_test[TEXT]))}
    for name, table in {"ours: text": texts, "vectors": both.drop(columns=TEXT), "both": both}.items():
        other = Split(replace(split.dataset, X=table))
        row[name] = other.error_of(other.fit())
    yield row


@study("be_mtpl_claims")
def exposure(split: Split) -> Rows:
    """The Poisson deviance with the exposure as an offset or a weight, over HistGradientBoosting's."""
    X = split.X_train.sample(min(len(split.X_train), EXPOSURE_ROWS), random_state=0)
    claims, X_test = split.y_train[X.index], split.X_test

    def weighted(model: Any, prepare: inputs.InputForm) -> np.ndarray:
        train, test = prepare(X.drop(columns="expo"), X_test.drop(columns="expo"))
        return model.fit(train, claims / X["expo"], sample_weight=X["expo"]).predict(test) * X_test["expo"]

    train, test = (rows.assign(expo=np.log(rows["expo"])) for rows in (X, X_test))
    ours = {
        "as an offset": split.npt(loss="poisson", offset_feature="expo").fit(train, claims).predict(test),
        "as a weight": weighted(split.npt(loss="poisson"), inputs.raw),
    }
    theirs = weighted(HistGradientBoostingRegressor(loss="poisson", random_state=0), inputs.coded_255)
    deviance = partial(mean_poisson_deviance, split.y_test)
    yield {name: deviance(counts) / deviance(theirs) for name, counts in ours.items()}
