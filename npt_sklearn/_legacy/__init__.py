"""FROZEN: what only the models of versions 0.1.0 and 0.2.0 need. No fresh fit uses it."""
