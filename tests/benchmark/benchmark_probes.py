"""Estimators that misbehave on request, for ``--models benchmark_probes:...``."""

import os
import signal
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge


class Counted(Ridge):
    """Notes each fit's process in ``journal``, and kills the process in the fits numbered in ``die_in``."""

    def __init__(self, journal=None, die_in=(), fail_above=np.inf, alpha=1.0):
        super().__init__(alpha=alpha)
        self.journal = journal
        self.die_in = die_in
        self.fail_above = fail_above

    def fit(self, X, y):
        if self.journal and self._take_number() in self.die_in:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        if y.max() > self.fail_above:
            raise RuntimeError("too <b>large</b> | sorry")
        return super().fit(X, y)

    def _take_number(self):
        Path(self.journal).mkdir(exist_ok=True)
        for number in range(1, 1000):
            try:
                with Path(self.journal, str(number)).open("x") as file:
                    file.write(str(os.getpid()))
                return number
            except FileExistsError:
                continue
        raise RuntimeError("The journal is full.")


class Reversed:
    """Logistic regression with its probability columns, and ``classes_``, in reverse."""

    def fit(self, X, y):
        self.model = LogisticRegression().fit(X, y)
        self.classes_ = self.model.classes_[::-1]
        return self

    def predict_proba(self, X):
        return self.model.predict_proba(X)[:, ::-1]
