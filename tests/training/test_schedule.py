import pytest

from npt_sklearn._training import schedule as schedule_module
from npt_sklearn._training.schedule import Schedule


def run(schedule, tick=lambda: None):
    seen = []
    while schedule.progress < 1:
        for _ in schedule.epoch():
            seen.append((schedule.rate_factor, schedule.feature_factor))
            tick()
    return [list(column) for column in zip(*seen, strict=True)]


def test_the_rate_warms_up_and_ends_at_zero_while_lambda_follows_a_cosine():
    rates, weights = run(Schedule(200, 200))
    assert len(rates) == 200
    assert (rates[0], rates[50], rates[-1]) == pytest.approx((0.1, 1, 0.01))
    assert (weights[0], weights[50], weights[100], weights[-1]) == pytest.approx((1, 0.85, 0.5, 0), abs=0.01)


@pytest.mark.parametrize(("steps_for_rows", "expected"), [(0, 200), (1000, 300)])
def test_a_smaller_gain_extends_it_while_rows_are_unseen(steps_for_rows, expected):
    schedule = Schedule(200, 1000)
    schedule.step = 100
    schedule.extend_if_improving(1.0, 0.9, steps_for_rows)
    assert schedule.planned_steps == expected


def test_a_deadline_shrinks_the_whole_schedule(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(schedule_module.time, "monotonic", lambda: clock[0])
    schedule = Schedule(100_000, 100_000, deadline=110.0)
    schedule.final_seconds = 10.0
    rates, weights = run(schedule, lambda: clock.__setitem__(0, clock[0] + 1))
    assert len(rates) == 100
    assert max(rates) == 1 and rates[-1] < 0.03 and weights[-1] < 0.01


@pytest.mark.parametrize(
    ("loss_at", "max_steps", "expected"),
    [
        (lambda step: 100 / step, 1000, 1000),
        (lambda step: 100 / step, 200, 200),
        (lambda step: 100 / min(step, 160), 1000, 450),
        (lambda step: 1 - step / 1e4, 1000, 200),
        (lambda step: 0.001, 700, 700),
    ],
    ids=["improving", "capped", "levelling off", "barely improving", "free of noise"],
)
def test_a_schedule_grows_while_validation_improves_fast(loss_at, max_steps, expected):
    schedule, losses = Schedule(200, max_steps), [1e9]
    while not schedule.finished:
        last_rate = [schedule.rate_factor for _ in schedule.epoch()][-1]
        losses.append(loss_at(schedule.step))
        schedule.extend_if_improving(*losses[-2:])
    assert schedule.step == expected and last_rate < 0.02
