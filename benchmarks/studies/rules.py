"""What each rule of a fit is worth, on the tables that it is for."""

import math
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from harness.datasets import Dataset, Fold
from harness.fitting import evaluate
from harness.local import load_table
from harness.models import get_model
from harness.study import Rows, Tables, study
from scipy.stats import gmean
from sklearn.metrics import log_loss

from npt_sklearn._training.objectives import label_loss
from studies.generated import full_grid, generate, rare_class

IN_TIME_ORDER = "bank_marketing", "king_county"
RARE_ROWS = 20_000, 60_000  # These are the training rows, and all rows.
SMALL = (
    "abalone boston cells concrete credit_g email fgl meats oj phoneme quakes sick spambase splice vehicle"
)


class Rule(NamedTuple):
    tables: str
    without: dict[str, Any]  # These values, for names in npt_sklearn, switch the rule off.


def nothing(*_: Any) -> None:
    pass


RULES = {
    "The schedule grows while validation improves fast": Rule(
        "yacht,grid", {"_training.schedule.Schedule.extend_if_improving": nothing}
    ),
    "It also grows on a plateau without noise": Rule("yacht,grid", {"_training.schedule.NOISE_FREE": 0}),
    "Regularisation follows the validation loss": Rule(
        "yacht,concrete,credit_g", {"_training.schedule.Schedule.follow_gap": nothing}
    ),
    "No features are hidden late in a fit": Rule("small", {"_training.schedule.MASKED_SHARE": 1}),
    "A row with a hidden cell gets a Huber loss": Rule(
        "yacht,concrete", {"_training.objectives.label_loss": lambda *given: label_loss(*given[:4])}
    ),
    "Rows with more noise weigh less": Rule(
        "uneven,king_county", {"_training.objectives.PRECISION_RANGE": (1.0, 1.0)}
    ),
    "Batches of near rows": Rule("phoneme,power_plant", {"_training.batches.DENSE_ROWS": math.inf}),
    "Rare classes are drawn more often and weigh more": Rule("rare", {"_targets.classes.RARE_SHARE": 0}),
    "Closing steps on the newest rows": Rule(",".join(IN_TIME_ORDER), {"_plan.CLOSING_SHARE": 0}),
    "An ID or a text is read only if it has an effect": Rule(
        "junk",
        {
            "_table.derived.target_encoding.KEY_Z": -math.inf,
            "_encoding.evidence.Residuals.depend_on_all": lambda *_: True,
        },
    ),
}


@cache
def load(tables: Tables, name: str) -> Dataset:
    if name == "grid":
        return full_grid((10, 4, 4, 5), seed=1)
    if name == "rare":
        X, y, _ = rare_class(RARE_ROWS[1])
        halves = Fold(*np.split(np.arange(len(y)), RARE_ROWS[:1]))
        return Dataset(name, pd.DataFrame(X), pd.Series(y.astype(str), dtype="category"), [halves])
    if name == "uneven":
        return with_uneven_noise(3_000)
    if name == "junk":
        return with_junk(load(tables, "concrete"))
    table = load_table(tables.path(name))
    return table.split_last() if name in IN_TIME_ORDER else table


def with_uneven_noise(n_train: int) -> Dataset:
    """The noise differs tenfold between rows. The test rows have none, so the error is the model's own."""
    rng = np.random.default_rng(0)
    X, signal = generate(2 * n_train, rng)
    train, test = np.split(np.arange(2 * n_train), 2)
    signal[train] += rng.normal(size=n_train) * np.where(np.asarray(X)[train, 0] > 0, 1, 0.1)
    return Dataset("uneven", pd.DataFrame(X), pd.Series(signal), [Fold(train, test)])


def with_junk(table: Dataset) -> Dataset:
    """With an ID and a text that are drawn at random."""
    rng, n_rows = np.random.default_rng(0), len(table.y)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghij"), (300, 5))]
    ids, texts = rng.choice(words, n_rows), map(" ".join, rng.choice(words, (n_rows, 6)))
    return Dataset("junk", table.X.assign(id=ids, text=list(texts)), table.y, table.folds)


def error(tables: Tables, name: str) -> float:
    """A geometric mean over three seeds, on the first fold."""
    if name == "small":
        return gmean([error(tables, each) for each in SMALL.split()])
    table, models = load(tables, name), [get_model("npt", random_state=seed) for seed in range(3)]
    models = [model.for_dataset(table) for model in models]
    return gmean([evaluate(model, table, 0).measures[table.metric] - noise(name) for model in models])


def noise(name: str) -> float:
    """Most of a rare class's log loss is chance, which would hide any difference between two models."""
    if name != "rare":
        return 0.0
    _, y, chances = rare_class(RARE_ROWS[1])
    return log_loss(y[RARE_ROWS[0] :], chances[RARE_ROWS[0] :])


@study()
def rules(tables: Tables) -> Rows:
    """The error without each rule of a fit, over the default's."""
    default = cache(error)
    for description, rule in RULES.items():
        for name in rule.tables.split(","):
            if tables.chosen is None or name in tables.chosen.split(","):
                usual = default(tables, name)
                with ExitStack() as stack:
                    for switch, value in rule.without.items():
                        stack.enter_context(patch(f"npt_sklearn.{switch}", value))
                    ratio = error(tables, name) / usual
                yield {"rule": description, "table": name, "error without it ÷ with it": ratio}
