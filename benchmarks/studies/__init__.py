"""The studies of `study.py`, a file for each subject, and the checks of `gpu.py`."""
