"""Fit a classifier and a regressor, untuned, on two tables that come with scikit-learn."""

import time

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import accuracy_score, log_loss, r2_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

from npt_sklearn import NPTClassifier, NPTRegressor

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
print(f"{'Breast cancer':34}{'log loss':>10}{'accuracy':>10}{'seconds':>10}")
for model in NPTClassifier(random_state=0), HistGradientBoostingClassifier(random_state=0):
    began = time.perf_counter()
    model.fit(X_train, y_train)
    loss, accuracy = (
        log_loss(y_test, model.predict_proba(X_test)),
        accuracy_score(y_test, model.predict(X_test)),
    )
    print(f"  {type(model).__name__:32}{loss:10.3f}{accuracy:10.3f}{time.perf_counter() - began:10.1f}")

X, y = load_diabetes(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
print(f"{'Diabetes':34}{'RMSE':>10}{'R2':>10}{'seconds':>10}")
for model in NPTRegressor(random_state=0), HistGradientBoostingRegressor(random_state=0):
    began = time.perf_counter()
    predicted = model.fit(X_train, y_train).predict(X_test)
    error, r2 = root_mean_squared_error(y_test, predicted), r2_score(y_test, predicted)
    print(f"  {type(model).__name__:32}{error:10.1f}{r2:10.3f}{time.perf_counter() - began:10.1f}")
