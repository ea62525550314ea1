"""The skorch net, and what its loop needs. `_fitting/train.py` puts it to work."""
