"""Predict two numbers with one model."""

from sklearn.datasets import load_diabetes
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

from npt_sklearn import NPTRegressor

table, targets = load_diabetes(as_frame=True, scaled=False).frame, ["target", "s5"]
X_train, X_test, Y_train, Y_test = train_test_split(
    table.drop(columns=targets), table[targets], random_state=0
)

predicted = NPTRegressor(max_steps=100, random_state=0).fit(X_train, Y_train).predict(X_test)
print(f"R2 of {targets}: {r2_score(Y_test, predicted, multioutput='raw_values').round(2)}")
