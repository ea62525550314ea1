"""Give a fitted model more rows, without training it again."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from npt_sklearn import NPTClassifier

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = NPTClassifier(max_steps=100, random_state=0).fit(X_train[:200], y_train[:200])

print(f"Accuracy with 200 rows as context: {model.score(X_test, y_test):.3f}")
updated = model.with_context(X_train[200:], y_train[200:], append=True)
print(f"With all {len(X_train)}: {updated.score(X_test, y_test):.3f}")
