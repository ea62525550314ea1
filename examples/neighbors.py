"""Which training rows does a prediction rest on?"""

from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from npt_sklearn import NPTClassifier

X_train, X_test, y_train, y_test = train_test_split(
    *load_wine(return_X_y=True, as_frame=True), random_state=0
)
model = NPTClassifier(max_steps=100, random_state=0).fit(X_train, y_train)

weights, indices = model.neighbors(X_test[:1], n_neighbors=5)
print(
    f"Predicted cultivar {model.predict(X_test[:1])[0]}, which is really {y_test.iloc[0]}, from these wines:"
)
print(X_train.iloc[indices[0], :3].assign(cultivar=y_train, weight=weights[0]))
