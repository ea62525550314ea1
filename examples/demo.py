"""Untuned fits: a clean table beside HistGradientBoosting, a raw one, a forecast, and child rows."""

import time

import pandas as pd
from listings import listings
from orders import customers_and_orders
from shops import weekly_sales
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from npt_sklearn import NPTClassifier, NPTRegressor, nest


def clean_table() -> None:
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    print(f"{'Breast cancer':34}{'log loss':>10}{'accuracy':>10}{'seconds':>10}")
    for model in NPTClassifier(n_jobs=1, random_state=0), HistGradientBoostingClassifier(random_state=0):
        began = time.perf_counter()
        model.fit(X_train, y_train)
        loss, accuracy = log_loss(y_test, model.predict_proba(X_test)), model.score(X_test, y_test)
        print(f"  {type(model).__name__:32}{loss:10.3f}{accuracy:10.3f}{time.perf_counter() - began:10.1f}")


def raw_table() -> None:
    X = listings()
    print(f"\nInvented furniture listings, as they come:\n{X.head(3).to_string(index=False)}")
    y = X.pop("price")
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    model = NPTRegressor(n_jobs=1, random_state=0).fit(X_train, y_train)
    print("\nRead as:", ", ".join(f"{name} ({kind})" for name, kind in model.column_kinds_.items()))

    low, high = model.predict(X_test, quantiles=[0.05, 0.95]).T
    print(f"R2 on {len(X_test)} other listings: {model.score(X_test, y_test):.2f}")
    print(f"Their 90% intervals cover {y_test.between(low, high).mean():.0%} of the prices.")

    row = X_test[:1]
    contributions, base = model.explain(row)
    print(f"\nOne of them sold for {y_test.iloc[0]:.0f}.", end=" ")
    print(f"Predicted: {model.predict(row)[0]:.0f}, in {low[0]:.0f} to {high[0]:.0f}.")
    print(f"An average listing gets {base[0]:.0f}, and its columns add:")
    reasons = pd.DataFrame({"value": row.iloc[0], "adds": contributions[0]})
    print(reasons.to_string(header=False, float_format="{:+.0f}".format))


def forecast() -> None:
    X = weekly_sales()
    y, is_past = X.pop("sales"), X["week"] < X["week"].unique()[-8]
    model = NPTRegressor(time_feature="week", n_jobs=1, random_state=0).fit(X[is_past], y[is_past])
    future = X[~is_past].assign(sales=y, forecast=model.predict(X[~is_past]))
    future[["low", "high"]] = model.predict(X[~is_past], quantiles=[0.05, 0.95])
    print(f"\nInvented weekly sales. The series are named by {model.series_features_}. The smallest shop:")
    print(future[:8].to_string(index=False, float_format="{:.0f}".format))
    last_year = y.groupby(X["shop"]).shift(52)[~is_past]
    ours, naive = ((each / future["sales"] - 1).abs().mean() for each in (future["forecast"], last_year))
    print(f"Over all shops, the forecast is off by {ours:.0%}, and last year's sales by {naive:.0%}.")


def child_rows() -> None:
    customers, orders = customers_and_orders()
    X = nest(customers, orders, on="customer", name="orders", before=("placed", "day"))
    y, X = X["came_back"], X.drop(columns=["came_back", "customer"])
    print("\nInvented customers, each with a column of earlier orders. The first has:")
    print(pd.DataFrame(X["orders"].iloc[0]).to_string(index=False))
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    print("Accuracy in telling who comes back:")
    for name, columns in ("without the orders", ["day", "region"]), ("with them, as they are", X.columns):
        model = NPTClassifier(n_jobs=1, random_state=0).fit(X_train[columns], y_train)
        print(f"  {name:32}{model.score(X_test[columns], y_test):10.3f}")


if __name__ == "__main__":
    with threadpool_limits(1):  # The boosting's threads would stall on a busy machine.
        clean_table()
        raw_table()
        forecast()
        child_rows()
