"""How training went, what one prediction rests on, and how much the model relies on other rows."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from npt_sklearn import NPTClassifier
from npt_sklearn.inspection import NeighborsDisplay, TrainingHistoryDisplay, row_corruption

iris = load_iris()
X_train, X_test, y_train, y_test = train_test_split(iris.data, iris.target_names[iris.target], random_state=0)
model = NPTClassifier(max_steps=100, random_state=0).fit(X_train, y_train)

result = row_corruption(model, X_test, y_test, random_state=0)
print(f"With a corrupted context, log loss changes by {result.increase:+.0%}.")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
TrainingHistoryDisplay.from_estimator(model, ax=left)
doubtful = model.predict_proba(X_test).max(1).argmin()
NeighborsDisplay.from_estimator(model, X_test[[doubtful]], ax=right)
figure.savefig("inspection.png", dpi=100)
print("The plots are in inspection.png.")
