"""Tables as people have them at work: with text, exposures or a time order."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
from harness import inputs
from harness.fitting import finish_importing_torch
from harness.study import Rows, Split, study
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_poisson_deviance

N_STEPS = 5


@study("king_county,bank_marketing,movielens,nyc_flights")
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
            if step:
                began = time.process_time()
                model = update(model, ends[step - 1], ends[step])
                seconds += time.process_time() - began
            answers.append(split.predict(model, X[ends[step] : ends[step + 1]]))
        row |= {name: split.error(np.concatenate(answers)), f"{name}, s a step": seconds / (N_STEPS - 1)}
    yield row


@study("employee_salaries,wine_prices")
def embeddings(split: Split) -> Rows:
    """Our own reading of text, beside vectors from sentence-transformers, which must be installed."""
    from sentence_transformers import SentenceTransformer

    model = split.fit()
    texts = [name for name, kind in model.column_kinds_.items() if kind == "text"]
    joined = split.dataset.X[texts].fillna("").agg(". ".join, axis=1)
    codes, distinct = pd.factorize(joined)
    vectors = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(list(distinct))[codes]
    X = split.dataset.X.assign(embedding=list(vectors))
    row = {}
    for name, table in {"vectors in place of the text": X.drop(columns=texts), "both": X}.items():
        other = Split(replace(split.dataset, X=table))
        row[name] = other.error_of(other.fit()) / split.error_of(model)
    yield row


@study("be_mtpl_claims")
def exposure(split: Split) -> Rows:
    """The Poisson deviance of claims for each year of exposure, beside HistGradientBoosting's."""
    (X, years), (X_test, test_years) = (
        (X.drop(columns="expo"), X["expo"]) for X in (split.X_train, split.X_test)
    )
    models = (
        (split.npt(loss="poisson"), inputs.raw),
        (HistGradientBoostingRegressor(loss="poisson", random_state=0), inputs.coded_255),
    )
    deviances = []
    for model, prepare in models:
        train, test = prepare(X, X_test)
        rates = model.fit(train, split.y_train / years, sample_weight=years).predict(test)
        deviances.append(mean_poisson_deviance(split.y_test / test_years, rates, sample_weight=test_years))
    yield {"deviance": deviances[0], "÷ HGB's": deviances[0] / deviances[1]}
