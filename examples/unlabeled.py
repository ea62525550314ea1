"""Let rows without labels take part in training."""

from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from npt_sklearn import NPTClassifier

X, y = load_wine(return_X_y=True)
X_few, X_rest, y_few, y_rest = train_test_split(X, y, train_size=30, stratify=y, random_state=0)

model = NPTClassifier(max_steps=100, random_state=0)
print(f"Accuracy from 30 labels: {model.fit(X_few, y_few).score(X_rest, y_rest):.3f}")
print(
    f"With the other rows' features: {model.fit(X_few, y_few, X_unlabeled=X_rest).score(X_rest, y_rest):.3f}"
)
