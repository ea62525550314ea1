"""Series in time: how they are found in a table, and a classical forecast of each from its own past.

All that `forecaster.py` runs shapes the answers of saved models, and so is frozen with the format.
"""
