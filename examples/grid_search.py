"""Tune the two masking rates with GridSearchCV, on two processes."""

from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from npt_sklearn import NPTClassifier

X, y = load_wine(return_X_y=True, as_frame=True)
search = GridSearchCV(
    Pipeline([("npt", NPTClassifier(n_estimators=2, max_steps=40, random_state=0))]),
    {"npt__p_feature": [0.03, 0.15], "npt__p_target": [0.05, 0.5]},
    scoring="neg_log_loss",
    cv=3,
    n_jobs=2,
)
search.fit(X, y)
print(f"Best log loss {-search.best_score_:.3f}, with {search.best_params_}")
