"""The clock, and callbacks that expect another kind of net."""

import time

import pytest
from skorch.callbacks import InputShapeSetter, ProgressBar
from support import table, tiny

from npt_sklearn import NPTRegressor

X, y = table()


@pytest.fixture
def clock(monkeypatch):
    """It stands still but for what `cost` gives to each encoding of a context, by its size and number."""

    def install(architecture, cost):
        now, sizes = [0.0], []
        network = type(tiny(NPTRegressor, architecture, max_steps=1).fit(X, y).net_.module_)
        real = network.encode_context

        def encode_context(self, rows, bias):
            now[0] += cost(len(rows), len(sizes))
            sizes.append(len(rows))
            return real(self, rows, bias)

        monkeypatch.setattr(network, "encode_context", encode_context)
        monkeypatch.setattr(time, "monotonic", lambda: now[0])
        return now

    return install


def test_a_cold_first_product_does_not_use_up_max_time(clock):
    clock("compact", lambda n_rows, number: 0.0 if number else 2.0)
    assert tiny(NPTRegressor, max_time=10, max_steps=30).fit(*table(3000)).n_steps_ == 30


def test_the_papers_costly_context_is_cut_to_fit_max_time(clock):
    now = clock("paper", lambda n_rows, number: 0.02 * (n_rows / 256) ** 2)
    tiny(NPTRegressor, "paper", max_time=2, max_steps=5, batch_size=32).fit(*table(5000))
    assert now[0] < 2


def test_skorchs_progress_bar_gets_each_epochs_total():
    totals = []

    class Watched(ProgressBar):
        def on_epoch_end(self, net, **kwargs):
            totals.append((self.pbar_.total, self.pbar_.n))
            super().on_epoch_end(net, **kwargs)

    tiny(NPTRegressor, max_steps=47, skorch_callbacks=[Watched()]).fit(X, y)
    assert len(totals) > 2 and all(total == done for total, done in totals)


def test_input_shape_setter_is_refused():
    with pytest.raises(ValueError, match="InputShapeSetter has no part here"):
        tiny(NPTRegressor, skorch_callbacks=[InputShapeSetter()]).fit(X, y)
