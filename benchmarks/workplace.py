"""Tables with IDs, text and a time order.

append      the test period in five steps: with no update, appended to the context, or refitted at each
embeddings  our own reading of text, beside vectors from sentence-transformers, which must be installed
exposure    loss="poisson" on claims for each year of exposure, beside HistGradientBoosting
"""

import time

import numpy as np
import pandas as pd
from harness import inputs
from harness.fitting import finish_importing_torch, limited_threads
from harness.study import Rows, Split, run_studies
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_poisson_deviance

N_STEPS = 5


def append(split: Split) -> Rows:
    """Each step is predicted before its labels are known."""
    X, y, n_train = split.dataset.X, split.dataset.y, len(split.dataset.y) * 4 // 5
    split = Split(split.dataset, X[:n_train], y[:n_train], X[n_train:], y[n_train:])
    ends = np.linspace(n_train, len(y), N_STEPS + 1).astype(int)
    finish_importing_torch()
    first = split.npt(validation_split="last", transductive=False).fit(split.X_train, split.y_train)
    updates = {
        "appended": lambda model, start, end: model.with_context(X[start:end], y[start:end], append=True),
        "refitted": lambda model, start, end: split.npt(**first.get_params()).fit(X[:end], y[:end]),
    }
    row = {"no update": split.error(split.predict(first, split.X_test))}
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


def embeddings(split: Split) -> Rows:
    from sentence_transformers import SentenceTransformer

    model = split.npt().fit(split.X_train, split.y_train)
    texts = [name for name, kind in model.column_kinds_.items() if kind == "text"]
    joined = split.dataset.X[texts].fillna("").agg(". ".join, axis=1)
    codes, distinct = pd.factorize(joined)
    vectors = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(list(distinct))[codes]
    X = split.dataset.X.assign(embedding=list(vectors))
    row = {"our reading": split.error(split.predict(model, split.X_test))}
    for name, table in {"vectors in its place": X.drop(columns=texts), "both": X}.items():
        model = split.npt().fit(table.loc[split.X_train.index], split.y_train)
        row[name] = split.error(split.predict(model, table.loc[split.X_test.index]))
    yield row


def exposure(split: Split) -> Rows:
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
        with limited_threads(1):
            rates = model.fit(train, split.y_train / years, sample_weight=years).predict(test)
        deviances.append(mean_poisson_deviance(split.y_test / test_years, rates, sample_weight=test_years))
    yield {"deviance": deviances[0], "÷ HGB's": deviances[0] / deviances[1]}


if __name__ == "__main__":
    run_studies(
        __doc__,
        {
            "append": (append, "king_county,bank_marketing,movielens,nyc_flights"),
            "embeddings": (embeddings, "employee_salaries,wine_prices"),
            "exposure": (exposure, "be_mtpl_claims"),
        },
    )
