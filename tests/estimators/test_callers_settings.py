"""A call's result does not depend on the caller's torch settings, and it leaves them as they were."""

import pickle
import threading
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from skorch.callbacks import Callback
from studies import device_checks
from support import table, tiny

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor, load
from npt_sklearn._hardware import torch_settings
from npt_sklearn.inspection import NeighborsDisplay, row_corruption

backends, GPU = torch.backends, torch.device("cuda")


@contextmanager
def setting(write, value, original):
    write(value)
    try:
        yield
    finally:
        write(original)


SETTINGS = {
    "autocast": partial(torch.autocast, "cpu"),
    "a meta block": partial(torch.device, "meta"),
    "meta by default": partial(setting, torch.set_default_device, "meta", None),
    "cuda by default": partial(setting, torch.set_default_device, "cuda", None),
    "float64": partial(setting, torch.set_default_dtype, torch.float64, torch.float32),
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
}


def modes():
    modes = torch.is_autocast_enabled("cpu"), torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    return modes, torch.get_default_dtype(), torch.overrides._get_current_function_mode_stack()


def results_of_every_call(path, callers_setting):
    from matplotlib.figure import Figure

    X, y = device_checks.table(150)
    X, gappy = X.assign(day=np.arange(150)), table(40)[0][["size", "noise"]]
    y = y + X["day"].to_numpy() / 20
    with callers_setting():
        before = modes()
        model = tiny(NPTRegressor, max_steps=3, max_context=100, validation_split="last").fit(X, y)
        model.save(path)
        loaded, unpickled = load(path, "cpu"), pickle.loads(pickle.dumps(model))
        results = [
            *(each.predict(X) for each in (model, loaded, unpickled)),
            model.predict(X, quantiles=[0.1]),
            model.explain(X[:2])[0],
            model.embed(X),
            model.feature_importances_,
            model.with_context(X[:20], -y[:20], append=True).predict(X),
            row_corruption(model, X[:20], y[:20], n_repeats=1, random_state=0).corrupted_errors,
            NeighborsDisplay.from_estimator(model, X[:1], ax=Figure().subplots()).labels,
            len(loaded.history_),
            tiny(NPTClassifier, "paper", max_steps=2).fit(gappy, y[:40] > 1).predict_proba(gappy),
            tiny(NPTImputer, max_steps=2).fit_transform(gappy),
        ]
        assert modes() == before
    # Nothing of the setting stays behind in a model.
    return [*results, loaded.set_params(warm_start=True).fit(X, y).predict(X), unpickled.predict(X)]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return results_of_every_call(tmp_path_factory.mktemp("plain") / "model", suppress)


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.slow_variants
def test_every_call_gives_the_plain_result(plain, name, tmp_path):
    for result, expected in zip(results_of_every_call(tmp_path / "m", SETTINGS[name]), plain, strict=True):
        assert_array_equal(result, expected)


def test_our_bfloat16_keeps_no_stale_weights_inside_the_callers_autocast():
    (X, y), model = table(40), tiny(NPTRegressor, precision="bfloat16", max_steps=4)
    expected = model.fit(X, y).predict(X)
    for enabled in True, False:
        with torch.autocast("cpu", enabled=enabled):
            assert_array_equal(model.fit(X, y).predict(X), expected)


def set_flag(owner, value, name="fp32_precision"):
    return partial(setattr, owner, name, value)


old_flag = partial(partial, torch.set_float32_matmul_precision)
FLAGS = {
    "none": [],
    "old": [old_flag("high")],
    "old, bfloat16": [old_flag("medium")],
    "oldest": [set_flag(backends.cuda.matmul, True, "allow_tf32")],
    "new, for all": [set_flag(backends, "tf32")],
    "new, for CUDA": [set_flag(backends.cudnn, "tf32")],
    "new, for products": [set_flag(backends.cuda.matmul, "tf32"), set_flag(backends.mkldnn.matmul, "bf16")],
    "old, then new": [old_flag("high"), set_flag(backends.mkldnn.matmul, "bf16")],
    "new, then old": [set_flag(backends, "tf32"), old_flag("highest")],
}


def read_flags():
    flags = [owner.fp32_precision for owner in (backends, backends.cuda.matmul, backends.mkldnn.matmul)]
    for getter in torch.get_float32_matmul_precision, lambda: backends.cuda.matmul.allow_tf32:
        try:
            flags.append(getter())
        except RuntimeError:  # torch refuses when the old and the new flags disagree
            flags.append("raises")
    return flags, backends.cuda.cudnn_sdp_enabled()


def clear_flags():
    torch.set_float32_matmul_precision("highest")
    for owner in backends, backends.cudnn, backends.cuda.matmul, backends.mkldnn.matmul:
        owner.fp32_precision = "none"


@contextmanager
def flags_set(name):
    clear_flags()
    for step in FLAGS[name]:
        step()
    try:
        yield
    finally:
        clear_flags()


def flags_now_and_after_a_change():
    """A flag that was pinned in place of inheriting shows only when its parent changes."""
    now = read_flags()
    backends.fp32_precision = backends.cudnn.fp32_precision = "ieee"
    return now, read_flags()


@pytest.mark.parametrize("device", [None, GPU])
@pytest.mark.parametrize("name", FLAGS)
def test_tf32_is_off_on_the_device_in_use_and_its_flags_are_left_as_found(name, device):
    with flags_set(name):
        expected = flags_now_and_after_a_change()
    with flags_set(name):
        for_cuda = backends.cuda.matmul.fp32_precision
        with torch_settings(None, device):
            assert backends.mkldnn.matmul.fp32_precision in ("none", "ieee")
            assert backends.cuda.matmul.fp32_precision in (("none", "ieee") if device else (for_cuda,))
            assert backends.cuda.cudnn_sdp_enabled() == (device is None)
        assert flags_now_and_after_a_change() == expected


@pytest.mark.parametrize(("name", "later"), [("none", "high"), ("old", "highest"), ("old", "medium")])
def test_a_flag_that_another_thread_sets_during_a_fit_stays(name, later):
    class OtherThread(Callback):
        def on_train_begin(self, net, **_):
            (thread := threading.Thread(target=old_flag(later))).start()
            thread.join()

    with flags_set(name):
        torch.set_float32_matmul_precision(later)
        expected = read_flags()
    with flags_set(name):
        tiny(NPTRegressor, max_steps=1, skorch_callbacks=[OtherThread()]).fit(*table())
        assert read_flags() == expected


def test_of_overlapping_calls_the_last_to_end_sets_the_flags_back():
    began, may_end = threading.Event(), threading.Event()

    def other_call():
        with torch_settings(None, GPU):
            began.set()
            may_end.wait()

    with flags_set("old"):
        before, thread = read_flags(), threading.Thread(target=other_call, daemon=True)
        with torch_settings(None, GPU):
            thread.start()
            began.wait()
        meanwhile = backends.cuda.matmul.fp32_precision
        may_end.set()
        thread.join()
        assert meanwhile != "tf32" and read_flags() == before
