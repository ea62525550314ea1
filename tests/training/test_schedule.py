import pytest
import torch

from npt_sklearn._training import schedule as schedule_module
from npt_sklearn._training.optimisers import LookaheadLamb
from npt_sklearn._training.schedule import Schedule


def run(schedule, tick=lambda: None):
    seen = []
    while schedule.progress < 1:
        for _ in schedule.epoch():
            seen.append((schedule.rate_factor, schedule.feature_factor))
            tick()
    return [list(column) for column in zip(*seen, strict=True)]


def test_the_rate_warms_up_and_ends_at_zero_while_lambda_follows_a_cosine():
    rates, weights = run(Schedule(200, None))
    assert len(rates) == 200
    assert (rates[0], rates[50], rates[-1]) == pytest.approx((0.05, 1, 0.01))
    assert (weights[0], weights[50], weights[100], weights[-1]) == pytest.approx((1, 0.85, 0.5, 0), abs=0.01)


def test_a_deadline_shrinks_the_whole_schedule(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(schedule_module.time, "monotonic", lambda: clock[0])
    schedule = Schedule(100_000, deadline=110.0)
    schedule.closing_seconds = 10.0
    rates, weights = run(schedule, lambda: clock.__setitem__(0, clock[0] + 1))
    assert len(rates) == 100
    assert max(rates) == 1 and rates[-1] < 0.03 and weights[-1] < 0.01


def test_lamb_moves_each_member_by_its_own_norm_and_lookahead_halves_the_way():
    weight = torch.nn.Parameter(torch.tensor([[3.0, 4.0], [30.0, 40.0]]))
    start, optimiser = weight.detach().clone(), LookaheadLamb([weight], lr=0.01)
    weight.grad = torch.tensor([[5.0, 0.0], [0.0, 5.0]])
    optimiser.step()
    torch.testing.assert_close(
        start - weight, torch.tensor([[0.05, 0.0], [0.0, 0.1]])
    )  # a norm counts up to 10
    for _ in range(5):
        optimiser.step()
    assert (start - weight)[1, 1].item() == pytest.approx(6 * 0.1 / 2, rel=1e-3)
