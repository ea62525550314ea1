"""An NPT at the end of a Pipeline. It reads text and gaps itself, so the pipeline only adds a feature."""

import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from npt_sklearn import NPTRegressor


def add_cholesterol_ratio(X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(ldl_to_hdl=X["s2"] / X["s3"])


X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X["sex"] = X["sex"].map({1: "one", 2: "two"})
X.loc[::10, "bp"] = None
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

pipeline = make_pipeline(
    FunctionTransformer(add_cholesterol_ratio), NPTRegressor(max_steps=100, random_state=0)
)
pipeline.fit(X_train, y_train)
print(f"R2 on the test rows: {pipeline.score(X_test, y_test):.3f}")
print(f"Columns were read as {pipeline[-1].column_kinds_}")
