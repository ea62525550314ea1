"""Write the models of a new format version into this folder. Those of earlier versions stay as they are."""

import json
import pickle
from pathlib import Path

import pandas as pd

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor
from npt_sklearn._persistence.state import VERSION

HERE = Path(__file__).parent


def outputs(model, X):
    if isinstance(model, NPTImputer):
        filled = model.transform(X)
        return {"size": filled["size"].tolist(), "colour": filled["colour"].tolist()}
    found = {"predict": model.predict(X), "neighbors": model.neighbors(X, 2)[0], "embed": model.embed(X[:2])}
    if isinstance(model, NPTClassifier):
        found["predict_proba"] = model.predict_proba(X)
    else:
        found["quantiles"] = model.predict(X, quantiles=[0.1, 0.9])
    return {name: values.tolist() for name, values in found.items()}


if __name__ == "__main__":
    table = pd.read_csv(HERE / "table.csv")
    X, y = table.drop(columns="target"), table["target"]
    folder = HERE / f"format{VERSION}"
    folder.mkdir()
    for architecture in "compact", "paper":
        for cls, target in (
            (NPTClassifier, y.gt(0).map({True: "up", False: "down"})),
            (NPTRegressor, y),
            (NPTImputer, y),
        ):
            sizes = {"n_estimators": 2 if architecture == "compact" else 1, "embedding_dim": 2, "n_layers": 2}
            model = cls(architecture=architecture, **sizes, max_steps=30, precision="float32", random_state=0)
            model.fit(X[:32], target[:32])
            stem = folder / f"{cls.__name__}-{architecture}"
            model.save(stem.with_suffix(".npt"))
            stem.with_suffix(".json").write_text(json.dumps(outputs(model, X[32:])) + "\n")
            if cls is NPTRegressor:
                stem.with_suffix(".pickle").write_bytes(pickle.dumps(model, protocol=4))
