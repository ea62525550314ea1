"""SHAP values for a raw frame with text columns. Needs `pip install shap`.

python examples/shap_values.py Telco-Customer-Churn.csv Churn
"""

import sys

import numpy as np
import pandas as pd
import shap

from npt_sklearn import NPTClassifier

X = pd.read_csv(sys.argv[1])
y = X.pop(sys.argv[2])
# SHAP predicts on altered copies of a row, which should not see each other.
model = NPTClassifier(transductive=False, max_steps=200, random_state=0).fit(X, y)


def predict(positions: np.ndarray) -> np.ndarray:
    """SHAP mixes numbers only, so each cell is given as the position of the row that it comes from."""
    cells = {
        name: X[name].array.take(column) for name, column in zip(X, positions.astype(int).T, strict=True)
    }
    return model.predict_proba(pd.DataFrame(cells))[:, -1]


positions = np.tile(np.random.default_rng(0).permutation(len(X))[:, None], X.shape[1])
background, explained = positions[:20], positions[20:25]
explanation = shap.PermutationExplainer(predict, background, feature_names=list(X), seed=0)(explained)
explanation.data = X.iloc[explained[:, 0]].to_numpy()  # so that SHAP's plots show the cells themselves

print(f"Mean effect on the probability of {model.classes_[-1]!r}:")
print(pd.Series(np.abs(explanation.values).mean(0), X.columns).nlargest(5).round(3))
