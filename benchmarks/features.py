"""The features that go beyond a prediction, on the first fold of each table.

neighbors   how far a prediction moves without its ten top neighbours, and without ten random rows
context     a model fitted on 1,000 rows, then given all training rows as its context
quantiles   coverage of the 90% interval, and pinball loss beside HistGradientBoosting's quantile models
imputation  RMSE of z-scores with 20% of cells hidden, beside KNNImputer and IterativeImputer
unlabeled   200 labels, with and without the other training rows as X_unlabeled
batch       300 labels and 2,800 test rows, together, among junk, of one class, and with X_unlabeled
explain     its time beside a prediction's, and its agreement with the shap package's permutation explainer
embed       ten nearest neighbours on `embed`, beside the same on standardised columns
targets     the last feature column as a second target, in one model or in two
"""

import time
import timeit
from functools import partial

import numpy as np
import pandas as pd
from harness.fitting import limited_threads
from harness.study import Rows, Split, run_studies
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.metrics import mean_pinball_loss, root_mean_squared_error
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

from npt_sklearn import NPTImputer


def neighbors(split: Split) -> Rows:
    X, y, rng = split.X_train, split.y_train, np.random.default_rng(0)
    model, moves = split.npt().fit(X, y), []
    for i in range(40):
        row = split.X_test[i : i + 1]
        removals = model.neighbors(row, 10)[1][0], rng.choice(len(X), 10, replace=False)
        contexts = (np.delete(np.arange(len(X)), removed) for removed in removals)
        others = (split.predict(model.with_context(X.iloc[kept], y.iloc[kept]), row) for kept in contexts)
        moves.append([np.abs(other - split.predict(model, row)).mean() for other in others])
    top, random = np.mean(moves, 0)
    yield {"top neighbours": top, "random rows": random, "ratio": top / random}


def context(split: Split) -> Rows:
    some, began = np.random.default_rng(0).permutation(len(split.X_train))[:1000], time.process_time()
    model = split.npt().fit(split.X_train.iloc[some], split.y_train.iloc[some])
    fitted = time.process_time()
    widened = model.with_context(split.X_train, split.y_train)
    yield {
        "with_context's time ÷ fit's": (time.process_time() - fitted) / (fitted - began),
        "error with 1,000 rows": split.error(split.predict(model, split.X_test)),
        "with all": split.error(split.predict(widened, split.X_test)),
    }


def quantiles(split: Split) -> Rows:
    levels, y = [0.05, 0.5, 0.95], split.y_test.to_numpy()
    ours = split.npt().fit(split.X_train, split.y_train).predict(split.X_test, quantiles=levels).T
    boosted = partial(HistGradientBoostingRegressor, loss="quantile", random_state=0)
    with limited_threads(1):
        theirs = [boosted(quantile=q).fit(split.X_train, split.y_train).predict(split.X_test) for q in levels]
    losses = [
        sum(mean_pinball_loss(y, p, alpha=q) for p, q in zip(m, levels, strict=True)) for m in (ours, theirs)
    ]
    narrow, wide = np.quantile(ours[2] - ours[0], [0.1, 0.9])
    yield {
        "coverage, %": 100 * np.mean((ours[0] <= y) & (y <= ours[2])),
        "HGB's": 100 * np.mean((theirs[0] <= y) & (y <= theirs[2])),
        "pinball ÷ HGB's": losses[0] / losses[1],
        "width, 9th decile ÷ 1st": wide / narrow,
    }


def imputation(split: Split) -> Rows:
    """On the numeric columns, since the peers take no others, and on at most 3,000 rows."""
    whole = split.dataset.X.select_dtypes("number").dropna()
    whole = StandardScaler().fit_transform(whole.sample(min(len(whole), 3000), random_state=0))
    hidden = np.random.default_rng(0).random(whole.shape) < 0.2
    imputers = NPTImputer(random_state=0, n_jobs=1), KNNImputer(), IterativeImputer(random_state=0)
    with limited_threads(1):
        filled = [imputer.fit_transform(np.where(hidden, np.nan, whole)) for imputer in imputers]
    ours, knn, iterative = (root_mean_squared_error(whole[hidden], table[hidden]) for table in filled)
    yield {"NPT": ours, "KNN": knn, "Iterative": iterative, "NPT ÷ the better": ours / min(knn, iterative)}


def unlabeled(split: Split) -> Rows:
    errors = []
    for seed in range(2):
        order = np.random.default_rng(seed).permutation(len(split.X_train))
        X, y, rest = (
            split.X_train.iloc[order[:200]],
            split.y_train.iloc[order[:200]],
            split.X_train.iloc[order[200:]],
        )
        models = split.npt().fit(X, y), split.npt().fit(X, y, X_unlabeled=rest)
        errors.append([split.error(split.predict(model, split.X_test)) for model in models])
    without, with_them = np.mean(errors, 0)
    yield {"labels alone": without, "with X_unlabeled": with_them, "ratio": with_them / without}


def batch(split: Split) -> Rows:
    """Each error is over that of the same rows alone, as a mean over two draws."""
    table, ratios = split.dataset, []
    for seed in range(2):
        train, test, other = np.split(
            np.random.default_rng(seed).permutation(len(table.y))[:5900], [300, 3100]
        )
        few = Split(table, table.X.iloc[train], table.y.iloc[train], table.X.iloc[test], table.y.iloc[test])
        model, X = few.npt().fit(few.X_train, few.y_train), few.X_test
        junk = pd.DataFrame({name: X[name].sample(frac=1, random_state=i).array for i, name in enumerate(X)})
        one_class = (few.y_test == few.y_test.mode()[0]).to_numpy() if few.is_classification else slice(None)
        together, among_junk, of_one = (
            few.predict(model, rows) for rows in (X, pd.concat([X[:700], junk]), X[one_class])
        )
        alone = few.predict(model.set_params(transductive=False), X)
        with_one = alone.copy()
        with_one[one_class] = of_one
        # Where the table has too few other rows, some test rows join them, and are not scored.
        model.fit(few.X_train, few.y_train, X_unlabeled=table.X.iloc[np.r_[other, test[1000:]][:2800]])
        cases = (
            (together, slice(None)),
            (among_junk, slice(700)),
            (with_one, one_class),
            (few.predict(model, X), slice(1000)),
        )
        ratios.append([few.error(answers, rows) / few.error(alone, rows) for answers, rows in cases])
    yield dict(zip(["together", "among junk", "one class", "X_unlabeled"], np.mean(ratios, 0), strict=True))


def explain(split: Split) -> Rows:
    import shap

    model = split.npt(transductive=False).fit(split.X_train, split.y_train)
    X = pd.concat([split.X_test[:25], split.X_train.sample(60, random_state=0)])

    def predict(positions: np.ndarray) -> np.ndarray:
        """shap mixes numbers only, so each cell is given as the position of the row that it comes from."""
        cells = {
            name: X[name].array.take(rows) for name, rows in zip(X, positions.astype(int).T, strict=True)
        }
        return split.predict(model, pd.DataFrame(cells)).reshape(len(positions), -1)[:, -1]

    positions = np.tile(np.arange(len(X))[:, None], X.shape[1])
    explainer = shap.PermutationExplainer(predict, positions[25:], seed=0)
    theirs = explainer(positions[:25], max_evals=8 * X.shape[1] + 8, silent=True).values
    ours = np.atleast_3d(model.explain(X[:25], background=X[25:])[0])[..., -1]
    calls = partial(model.explain, split.X_test[:1000]), partial(model.predict, split.X_test[:1000])
    explaining, predicting = (
        min(timeit.repeat(call, timer=time.process_time, number=1, repeat=3)) for call in calls
    )
    yield {
        "time ÷ a prediction's": explaining / predicting,
        "correlation with shap's": np.corrcoef(ours.ravel(), theirs.ravel())[0, 1],
        "mean difference ÷ mean size": np.abs(ours - theirs).mean() / np.abs(theirs).mean(),
    }


def embed(split: Split) -> Rows:
    knn = KNeighborsClassifier(10) if split.is_classification else KNeighborsRegressor(10)
    spaces = {
        "accuracy or R² on embed": split.npt().fit(split.X_train, split.y_train).embed,
        "on standardised columns": StandardScaler().fit(split.X_train).transform,
    }
    yield {
        name: knn.fit(space(split.X_train), split.y_train).score(space(split.X_test), split.y_test)
        for name, space in spaces.items()
    }


def targets(split: Split) -> Rows:
    (X, Y), (X_test, Y_test) = (
        (X.iloc[:, :-1], pd.concat([y, X.iloc[:, -1]], axis=1).to_numpy())
        for X, y in ((split.X_train, split.y_train), (split.X_test, split.y_test))
    )
    joint = split.npt().fit(X, Y).predict(X_test)
    apart = np.column_stack([split.npt().fit(X, y).predict(X_test) for y in Y.T])
    first, second = np.divide(
        *(root_mean_squared_error(Y_test, p, multioutput="raw_values") for p in (joint, apart))
    )
    yield {"RMSE of one model ÷ of two, first target": first, "second": second}


if __name__ == "__main__":
    run_studies(
        __doc__,
        {
            "neighbors": (neighbors, "concrete"),
            "context": (context, "power_plant"),
            "quantiles": (quantiles, "abalone,cpu_act,power_plant,california_housing,protein,diamonds"),
            "imputation": (imputation, "concrete,boston,vehicle,breast_cancer,power_plant,phoneme"),
            "unlabeled": (unlabeled, "phoneme,power_plant"),
            "batch": (batch, "letter,satimage,splice,spambase,phoneme,magic_telescope,power_plant,cpu_act"),
            "explain": (explain, "california_housing,credit_g"),
            "embed": (embed, "concrete,vehicle"),
            "targets": (targets, "boston"),
        },
    )
