"""Fake `meta` tensors refuse to mix with CPU tensors or to give a value, as a GPU would refuse or stall."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.base import clone
from support import answers, random_network, table, target_for, tiny
from torch._subclasses.fake_tensor import FakeTensorMode

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor, _hardware, load
from npt_sklearn._hardware import Hardware
from npt_sklearn._prediction.read_out import Candidates, solve
from npt_sklearn._training.batches import _neighbourhoods
from npt_sklearn._training.masking import mask_batch
from npt_sklearn._training.net import NPTNet
from npt_sklearn._training.regularisation import Rates
from npt_sklearn._training.schedule import Schedule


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
        step = net.train_step((mask_batch(rows, index, network, settings, None, Rates(0.1, 1.0, 0.2)), None))
        context = network.eval().encode_context(rows.rows, rows.weights_of(slice(None)).log())
        output = network.predict(rows.rows.without_labels(), context, transductive=True)
        attention = network.attention(rows.rows.without_labels(), context)
        if network.attends_locally:
            candidates = Candidates.of(network.context_keys(context), rows.rows.labels, rows.weights)
            assert solve(candidates, output.keys, 8, [0.1]).answers(candidates, output.labels[0]).is_meta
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


@pytest.mark.cuda
@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor])
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_model_trained_on_cuda_learns_and_predicts_the_same_on_the_cpu(
    architecture, cls, precision, tmp_path
):
    X, y = table(600)
    y = target_for(cls, y)
    model = tiny(cls, architecture, device="auto", precision=precision, max_steps=150, max_context=400).fit(
        X, y
    )
    assert model.settings_.device == "cuda" and model.score(X, y) > 0.85
    assert model.neighbors()[1].shape == (600, 5) and len(model.embed(X)) == 600
    model.set_params(precision="float32", max_context=600).save(tmp_path / "model")
    np.testing.assert_allclose(
        answers(load(tmp_path / "model", device="cpu"), X), answers(model, X), atol=5e-3
    )


@pytest.mark.cuda
def test_the_imputer_runs_on_cuda(architecture):
    X, _ = table()
    assert (
        tiny(NPTImputer, architecture, device="cuda", precision="auto")
        .fit_transform(X)
        .notna()
        .all(axis=None)
    )
