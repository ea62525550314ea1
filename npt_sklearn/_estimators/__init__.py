"""The scikit-learn estimators: parameters, public methods and pickling."""
