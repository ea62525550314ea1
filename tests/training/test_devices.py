"""Fake `meta` tensors refuse to mix with CPU tensors or to give a value, as a GPU would refuse or stall."""

from dataclasses import replace

import device_checks
import numpy as np
import pytest
import torch
from device_checks import CHECKS
from sklearn.base import clone
from skorch.callbacks import Callback
from support import random_network, table, tiny
from torch._subclasses.fake_tensor import FakeTensorMode

from npt_sklearn import NPTClassifier, NPTRegressor, _hardware
from npt_sklearn._hardware import Hardware
from npt_sklearn._model.kernels import ColumnKernel, KeyKernel
from npt_sklearn._model.read_out import ReadOut
from npt_sklearn._training.batches import _neighbourhoods
from npt_sklearn._training.masking import mask_batch
from npt_sklearn._training.net import NPTNet
from npt_sklearn._training.schedule import Rates, Schedule


@pytest.mark.parametrize(
    ("architecture", "params"),
    [
        ("compact", {}),
        ("compact", {"classify": True}),
        ("paper", {}),
        ("paper", {"n_inducing": 2, "optimizer": "lamb"}),
    ],
)
def test_a_step_and_a_prediction_stay_on_the_device_without_a_sync(architecture, params):
    settings, network, rows = random_network(architecture, dropout=0.1, **params)
    meta = Hardware(torch.device("meta"), "float32")
    network, rows = network.to(meta.device, meta.dtype), rows.to(meta)
    net = NPTNet(network, replace(settings, precision="float32"), device="meta", verbose=0)
    net.prepare(rows, Schedule(10, 10), None)
    net.schedule_.step = 1  # the turn of the side tasks
    with FakeTensorMode(allow_non_fake_inputs=True):
        index = next(_neighbourhoods(network.locate(rows.rows), 16, None))
        step = net.train_step((mask_batch(rows, index, network, settings, None, Rates(0.1)), None))
        context = network.eval().encode_context(rows.rows, rows.weights_of(slice(None)).log())
        output = network.predict(rows.rows.without_labels(), context, transductive=True)
        attention = network.attention(rows.rows.without_labels(), context)
        if network.attends_locally:
            levels, scales = torch.ones(2, 4, device="meta"), torch.ones(10, device="meta")
            kernels = KeyKernel(), ColumnKernel(0.1, 1.0, levels[0].long(), levels, scales, scales)
            read_out, own = ReadOut(kernels, (0.3, 0.3)), network.average(output.labels)
            solved = read_out.solve(network, rows.rows, network.context_keys(context), rows.weights)
            assert read_out.answer(network, solved, rows.rows, output.keys, own).is_meta
        with pytest.raises(RuntimeError, match="device"):
            output.labels + torch.ones(output.labels.shape)
    assert step["loss"].is_meta and output.labels.shape[:2] == (2, 24) and attention.shape == (2, 24, 24)


@pytest.mark.parametrize(("hardware_has_it", "trains_in"), [(True, "bfloat16"), (False, "float32")])
def test_auto_precision_follows_the_cpu_and_predicts_in_float32(monkeypatch, hardware_has_it, trains_in):
    assert hasattr(torch.cpu, "_is_avx512_bf16_supported")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: hardware_has_it)
    assert Hardware.resolve("cpu", "auto", training=True).precision == trains_in
    assert Hardware.resolve("cpu", "auto", training=False).precision == "float32"


def test_auto_takes_cuda_when_it_is_there(monkeypatch):
    monkeypatch.setattr(_hardware.torch.cuda, "is_available", lambda: True)
    assert Hardware.resolve("auto", "float32", training=True).device.type == "cuda"


def test_bfloat16_learns_and_stays_close_to_float32(architecture):
    X, y = table()
    model = tiny(NPTRegressor, architecture, precision="bfloat16", max_steps=60).fit(X, y)
    mixed, weights = model.predict(X), model.neighbors(X)[0]
    assert model.score(X, y) > 0.7 and model.predict(X, quantiles=[0.5]).shape == (120, 1)
    np.testing.assert_allclose(model.set_params(precision="float32").predict(X), mixed, atol=0.1)
    np.testing.assert_allclose(model.neighbors(X)[0], weights, atol=0.02)
    # Without bfloat16's rounding, predictions and training would both repeat those of float32 exactly.
    assert not np.array_equal(model.predict(X), mixed)
    assert model.history_[0]["train_loss"] != clone(model).fit(X, y).history_[0]["train_loss"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("name", CHECKS)
def test_each_part_gives_on_a_device_what_it_gives_from_a_file_on_the_cpu(name, device):
    CHECKS[name](device)


def test_ids_text_explanations_and_spreading_stay_on_the_device_without_a_sync():
    X, y = device_checks.table(300)
    model = tiny(NPTClassifier).fit(X, y > 0)._model
    meta = torch.device("meta")
    network, statistics = model.network.to(meta), model.statistics.to(meta, torch.float32)
    rows, guard = model.table.rows.to(meta, torch.float32), model.spreading_guard.to(meta, torch.float32)
    assert rows.text_scores.numel() and len(statistics.encoder.keys)
    with FakeTensorMode(allow_non_fake_inputs=True):
        network.mean_cells = network.cells_of(rows).mean(-1, keepdim=True)
        rows = replace(statistics.encode(rows), left_out=rows.observed)
        context = network.encode_context(rows, rows.labels.new_zeros(2, len(rows)))
        answers = network.predict(rows, context).labels.softmax(-1)
        assert guard.finds_no_harm(network, network.describe(rows), answers).is_meta


@pytest.mark.parametrize("setting", ["overall", "one back end"])
def test_tf32_and_cudnn_are_off_during_a_call_and_left_as_found(setting):
    matmul, original, seen = torch.backends.cuda.matmul, _hardware._read_kernels(), []

    class Watch(Callback):
        def on_train_begin(self, net, **_):
            seen.append((matmul.fp32_precision, torch.backends.cuda.cudnn_sdp_enabled()))

    try:
        if setting == "overall":
            torch.set_float32_matmul_precision("high")
        else:
            matmul.fp32_precision = "tf32"
        before = _hardware._read_kernels()
        tiny(NPTRegressor, max_steps=2, skorch_callbacks=[Watch()]).fit(*table())
        assert seen == [("ieee", False)] and _hardware._read_kernels() == before
        assert matmul.fp32_precision == "tf32" and torch.backends.cuda.cudnn_sdp_enabled()
    finally:
        _hardware._write_kernels(original)
