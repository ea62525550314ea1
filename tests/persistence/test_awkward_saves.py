import os
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import safetensors
from numpy.testing import assert_array_equal
from support import table, tiny

from npt_sklearn import NPTRegressor, load

X, y = table()


@pytest.fixture(scope="module")
def model():
    return tiny(NPTRegressor, max_steps=1).fit(X, y)


def test_the_next_save_to_a_path_removes_what_killed_ones_left(model, tmp_path, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(os, "replace", lambda *args: None)
        killed.setattr(Path, "unlink", lambda *args, **kwargs: None)
        for name in "a", "a", "b":
            model.save(tmp_path / name)
    assert len(list(tmp_path.glob(".*.partial"))) == 3
    model.save(tmp_path / "a")
    assert len(list(tmp_path.glob(".*.partial"))) == 1


def test_a_save_that_another_overtakes_still_ends_whole(model, tmp_path, monkeypatch):
    def overtaken(descriptor):
        monkeypatch.undo()
        model.with_context(X, -y).save(tmp_path / "a")

    monkeypatch.setattr(os, "fsync", overtaken)
    model.save(tmp_path / "a")
    assert os.listdir(tmp_path) == ["a"]
    assert_array_equal(load(tmp_path / "a", device="cpu").predict(X), model.predict(X))


def test_a_missing_file_that_is_no_race_is_reported(model, tmp_path, monkeypatch):
    errors = [FileNotFoundError("no such mount"), AssertionError("tried again")]
    monkeypatch.setattr(os, "replace", Mock(side_effect=errors))
    with pytest.raises(FileNotFoundError, match="no such mount"):
        model.save(tmp_path / "a")
    assert not os.listdir(tmp_path)


def test_long_levels_stay_out_of_the_bounded_header(tmp_path):
    long = pd.DataFrame({"c": ["é" * 200_000, "ü" * 200_000] * 60})
    model = tiny(NPTRegressor, max_steps=1).fit(long, y)
    model.save(tmp_path / "a")
    with safetensors.safe_open(tmp_path / "a", "numpy") as file:
        assert len(file.metadata()["npt_sklearn"]) < 100
    assert_array_equal(load(tmp_path / "a", device="cpu").predict(long), model.predict(long))
