"""The skorch net, and what its loop needs. `_estimators/fit.py` puts it to work."""
