"""What each column adds to one answer, and to all of them."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

from npt_sklearn import NPTRegressor
from npt_sklearn.inspection import ExplanationDisplay

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
model = NPTRegressor(effort=0.25, random_state=0).fit(X[:350], y[:350])
print("Most important:", *sorted(X.columns[model.feature_importances_.argsort()[-2:]]))

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
ExplanationDisplay.from_estimator(model, X[350:351], ax=left)
ExplanationDisplay.from_estimator(model, X[350:], ax=right)
figure.savefig("explanation.png", dpi=100)
print("The plots are in explanation.png.")
