"""A 90% prediction interval for each row."""

from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from npt_sklearn import NPTRegressor

X_train, X_test, y_train, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
model = NPTRegressor(max_steps=100, random_state=0).fit(X_train, y_train)

low, high = model.predict(X_test, quantiles=[0.05, 0.95]).T
print(f"The intervals cover {((low <= y_test) & (y_test <= high)).mean():.0%} of the test rows.")
print(f"They are from {(high - low).min():.0f} to {(high - low).max():.0f} wide.")
