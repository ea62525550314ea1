"""Which parameters matter, and whether a search pays. Each figure is a test error over the default's.

Fits use 800 training rows of a larger table, which keeps them short and leaves many rows to test on.

parameters  one parameter changed at a time
search      GridSearchCV over SPACE with three folds and three members, then a fit with the best parameters
"""

from typing import Any

from harness.study import Rows, Split, run_studies
from sklearn.model_selection import GridSearchCV

N_ROWS = 800
CHANGES: list[dict[str, Any]] = [
    {"dropout": 0.0},
    {"dropout": 0.25},
    {"learning_rate": 0.007},
    {"learning_rate": 0.06},
    {"p_feature": 0.1},
    {"p_target": 0.5},
    {"n_estimators": 3},
    {"effort": 4},
]
SPACE = {"dropout": ["auto", 0.0, 0.25], "learning_rate": [0.01, 0.02]}


def few_rows(split: Split) -> Split:
    X = split.X_train.sample(min(N_ROWS, len(split.X_train)), random_state=0)
    return split._replace(X_train=X, y_train=split.y_train[X.index])


def error(split: Split, **params: Any) -> float:
    return split.error(split.predict(split.npt(**params).fit(split.X_train, split.y_train), split.X_test))


def parameters(split: Split) -> Rows:
    split = few_rows(split)
    default = error(split)
    yield {describe(change): error(split, **change) / default for change in CHANGES}


def search(split: Split) -> Rows:
    split = few_rows(split)
    scoring = "neg_log_loss" if split.is_classification else "neg_root_mean_squared_error"
    grid = GridSearchCV(split.npt(n_estimators=3), SPACE, scoring=scoring, cv=3, refit=False)
    best = grid.fit(split.X_train, split.y_train).best_params_
    yield {"chosen": describe(best), "error ÷ the default's": error(split, **best) / error(split)}


def describe(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())


if __name__ == "__main__":
    some = "magic_telescope,letter,california_housing,diamonds"
    more = "phoneme,satimage,adult,cpu_act,power_plant,protein"
    run_studies(__doc__, {"parameters": (parameters, some), "search": (search, f"{more},{some}")})
