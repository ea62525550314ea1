"""What each part of the model is worth, on the first fold of each table.

parts    the error without each part, over the default's
batches  the error when the test rows come in other company, over the error when each comes alone
context  the error with a context of a tenth of the rows, chosen by nearness or at random
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from harness.study import Rows, Split, run_studies
from skorch.callbacks import Callback

from npt_sklearn._model.read_out import ReadOut

DATAPOINTS = ("last.read", "vote_scale")
ATTRIBUTES = ("attributes.0.mix",)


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


def parts(split: Split) -> Rows:
    def error(model: Any) -> float:
        return split.error(split.predict(model, split.X_test))

    def fitted(**params: Any) -> Any:
        return split.npt(**params).fit(split.X_train, split.y_train)

    default = fitted()
    reference = error(default)
    without = {
        "no attention between datapoints": fitted(skorch_callbacks=[HoldAtZero(DATAPOINTS)]),
        "no attention between attributes": fitted(skorch_callbacks=[HoldAtZero(ATTRIBUTES)]),
        "no read-out": default._with_model(replace(default._model, read_out=ReadOut())),
        "p_feature=0": fitted(p_feature=0),
        "transductive=False": default.set_params(transductive=False),
    }
    yield {name: error(model) / reference for name, model in without.items()}


def batches(split: Split) -> Rows:
    X, rng = split.X_test, np.random.default_rng(0)
    n_rows, order = len(X), np.argsort(split.y_test.to_numpy(), kind="stable")
    # Each column drawn on its own: plausible cells, in rows that make no sense.
    junk = pd.DataFrame(
        {name: X[name].sample(10 * n_rows, replace=True, random_state=rng).array for name in X}
    )
    far = junk.assign(
        **{name: junk[name] * rng.normal(0, 10, len(junk)) for name in junk.select_dtypes("number")}
    )
    for architecture, steps in ("compact", "auto"), ("paper", 1_000):
        model = split.npt(architecture=architecture, max_steps=steps).fit(split.X_train, split.y_train)
        predict = partial(split.predict, model)
        alone = split.error(np.concatenate([predict(X[i : i + 1]) for i in range(n_rows)]))
        by_label = np.concatenate([predict(X.iloc[part]) for part in np.array_split(order, 4)])
        companies = {
            "together": predict(X),
            "repeated": predict(pd.concat([X] * 5))[:n_rows],
            "sorted by label, in four calls": by_label[np.argsort(order)],
            "among shuffled junk": predict(pd.concat([X, junk]))[:n_rows],
            "among far junk": predict(pd.concat([X, far]))[:n_rows],
        }
        yield {"architecture": architecture} | {name: split.error(p) / alone for name, p in companies.items()}


def context(split: Split) -> Rows:
    model = split.npt().fit(split.X_train, split.y_train)
    whole, size = split.error(split.predict(model, split.X_test)), len(split.X_train) // 10
    subset = np.random.default_rng(0).permutation(len(split.X_train))[:size]
    at_random = model.with_context(split.X_train.iloc[subset], split.y_train.iloc[subset])
    choices = {"by nearness": model.set_params(max_context=size), "at random": at_random}
    yield {name: split.error(split.predict(choice, split.X_test)) / whole for name, choice in choices.items()}


if __name__ == "__main__":
    run_studies(
        __doc__,
        {
            "parts": (parts, "boston,vehicle,credit_g,concrete,qsar_biodeg,phoneme"),
            "batches": (batches, "concrete,vehicle"),
            "context": (context, "phoneme,power_plant"),
        },
    )
