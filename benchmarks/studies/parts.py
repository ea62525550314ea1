"""What each part of the model is worth, and what a search adds."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from harness.datasets import Fold
from harness.study import Rows, Split, study
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import Callback

from npt_sklearn._model.read_out import ReadOut

DATAPOINTS = ("last.read", "vote_scale")
ATTRIBUTES = ("attributes.0.mix",)
SEARCH_ROWS = 800
SPACE = {"dropout": ["auto", 0.0, 0.25], "learning_rate": [0.01, 0.02]}


class HoldAtZero(Callback):
    """Switches a part of the compact network off, by keeping the weights that let it speak at zero."""

    def __init__(self, prefixes: tuple[str, ...]) -> None:
        self.prefixes = prefixes

    def on_train_begin(self, net: Any, **_: Any) -> None:
        for network in net.module_, net.average_.network:
            weights = [p for name, p in network.named_parameters() if name.startswith(self.prefixes)]
            if len(weights) < len(self.prefixes):
                raise LookupError(f"The network has no weights named {self.prefixes}.")
            for weight in weights:
                torch.nn.init.zeros_(weight.requires_grad_(False))
        # Batches of near rows and the read-out belong to the attention between datapoints.
        net.module_.attends_locally = self.prefixes != DATAPOINTS


@study("boston,vehicle,credit_g,concrete,qsar_biodeg,phoneme")
def parts(split: Split) -> Rows:
    """The error without each part of the model, over the default's."""
    default = split.fit()
    without = {
        "no attention between datapoints": split.fit(skorch_callbacks=[HoldAtZero(DATAPOINTS)]),
        "no read-out": default._with_model(replace(default._model, read_out=ReadOut())),
        "no attention between attributes": split.fit(skorch_callbacks=[HoldAtZero(ATTRIBUTES)]),
        "no feature masking": split.fit(p_feature=0),
    }
    yield {name: split.error_of(model) / split.error_of(default) for name, model in without.items()}


@study("phoneme,power_plant")
def regions(split: Split) -> Rows:
    """The error with a context of a tenth of the rows, near or random, over the default's."""
    model, size = split.fit(), len(split.X_train) // 10
    whole, subset = split.error_of(model), np.random.default_rng(0).permutation(len(split.X_train))[:size]
    at_random = model.with_context(split.X_train.iloc[subset], split.y_train.iloc[subset])
    choices = {"by nearness": model.set_params(max_context=size), "at random": at_random}
    yield {name: split.error_of(choice) / whole for name, choice in choices.items()}


@study("phoneme,cpu_act,california_housing")
def search(split: Split) -> Rows:
    """The error after a grid search on 800 training rows, over the default's."""
    train, test = split.dataset.folds[0]
    split = Split(split.dataset, Fold(np.random.RandomState(0).permutation(train)[:SEARCH_ROWS], test))
    scoring = "neg_log_loss" if split.is_classification else "neg_root_mean_squared_error"
    grid = GridSearchCV(split.npt(n_estimators=3), SPACE, scoring=scoring, cv=3, refit=False)
    best = grid.fit(split.X_train, split.y_train).best_params_
    yield best | {"error ÷ the default's": split.error_of(split.fit(**best)) / split.error_of(split.fit())}
