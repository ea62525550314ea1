"""Experiments and plots on a fitted estimator."""
