"""What the estimators do beyond a plain prediction, beside other tools for the same task."""

import time
import timeit
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from harness.datasets import Fold
from harness.fitting import over_folds
from harness.models import STOPPING_SHARE, get_model
from harness.study import Rows, Split, study
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.metrics import mean_pinball_loss, root_mean_squared_error
from sklearn.preprocessing import StandardScaler

from npt_sklearn import NPTImputer

#: Where the direction is -1, the first class is the bad one.
CONSTRAINTS = {
    "sacramento": {"sqft": 1},
    "california_housing": {"median_income": 1},
    "lending_club": {"int_rate": -1},
    "credit_g": {"duration": -1},
}


@study(",".join(CONSTRAINTS))
def monotone(split: Split) -> Rows:
    """One constrained column, beside our own fit without it, and early-stopped LightGBM with it."""
    table = split.dataset
    directions = [CONSTRAINTS[table.name].get(column, 0) for column in table.X]
    stopping = {"learning_rate": 0.06, "n_estimators": 2_000, "early_stopping_round": 50}
    trees = get_model("lightgbm", monotone_constraints=directions, **stopping)
    ours, free = (over_folds(get_model("npt", monotonic_cst=each), table) for each in (directions, None))
    theirs = over_folds(replace(trees, stopping_share=STOPPING_SHARE), table)
    yield {
        "column": ", ".join(CONSTRAINTS[table.name]),
        "error ÷ LightGBM's": ours[table.metric] / theirs[table.metric],
        "error ÷ ours without": ours[table.metric] / free[table.metric],
        "fit time ÷ ours without": ours["fit_cpu_s"] / free["fit_cpu_s"],
    }


@study("abalone,cpu_act,power_plant,california_housing")
def intervals(split: Split) -> Rows:
    """The coverage and pinball loss of 90% intervals, beside HistGradientBoosting's quantile models."""
    levels, y = [0.05, 0.5, 0.95], split.y_test.to_numpy()
    ours = split.fit().predict(split.X_test, quantiles=levels).T
    boosted = partial(HistGradientBoostingRegressor, loss="quantile", random_state=0)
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


@study("concrete,boston,vehicle,breast_cancer,power_plant,phoneme")
def imputation(split: Split) -> Rows:
    """The RMSE of standardised numbers with a fifth of the cells hidden, beside two other imputers."""
    whole = split.dataset.X.select_dtypes("number").dropna()  # The peers take no other columns.
    whole = StandardScaler().fit_transform(whole.sample(min(len(whole), 3000), random_state=0))
    hidden = np.random.default_rng(0).random(whole.shape) < 0.2
    imputers = NPTImputer(random_state=0, n_jobs=1), KNNImputer(), IterativeImputer(random_state=0)
    filled = [imputer.fit_transform(np.where(hidden, np.nan, whole)) for imputer in imputers]
    yield {
        type(imputer).__name__: root_mean_squared_error(whole[hidden], table[hidden])
        for imputer, table in zip(imputers, filled, strict=True)
    }


@study("letter,splice,spambase,phoneme,power_plant")
def batch(split: Split) -> Rows:
    """With 300 labels, the error of test rows in several kinds of company, over that of each row alone."""
    table, ratios = split.dataset, []
    for seed in range(2):
        order = np.random.default_rng(seed).permutation(len(table.y))[:5900]
        train, test, other = np.split(order, [300, 3100])
        few = Split(table, Fold(train, test))
        model, X = few.fit(), few.X_test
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
    yield dict(
        zip(["together", "among junk", "one class", "with X_unlabeled"], np.mean(ratios, 0), strict=True)
    )


@study("california_housing,credit_g")
def explain(split: Split) -> Rows:
    """The time of `explain`, and its agreement with the shap package's permutation explainer."""
    import shap

    model = split.fit(transductive=False)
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
