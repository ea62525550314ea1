"""Fake `meta` tensors refuse to mix with CPU tensors or to give a value, as a GPU would refuse or stall."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.base import clone
from studies import device_checks
from studies.device_checks import CHECKS
from support import random_network, table, tiny
from torch._subclasses.fake_tensor import FakeTensorMode

from npt_sklearn import NPTClassifier, NPTRegressor, load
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
@pytest.mark.slow_variants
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
            kernels = KeyKernel(), ColumnKernel(0.1, 1.0, True, levels[0].long(), levels, scales, scales)
            read_out, own = ReadOut(kernels, (0.3, 0.3)), network.schema.target.average(output.scores)
            solved = read_out.solve(network, rows.rows, network.context_keys(context), rows.weights)
            assert read_out.answer(network, solved, rows.rows, output, own).is_meta
        with pytest.raises(RuntimeError, match="device"):
            output.scores + torch.ones(output.scores.shape)
    assert step["loss"].is_meta and output.scores.shape[:2] == (2, 24) and attention.shape == (2, 24, 24)


@pytest.mark.parametrize(("hardware_has_it", "trains_in"), [(True, "bfloat16"), (False, "float32")])
def test_auto_precision_follows_the_cpu_and_predicts_in_float32(monkeypatch, hardware_has_it, trains_in):
    assert hasattr(torch.cpu, "_is_avx512_bf16_supported")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: hardware_has_it)
    assert Hardware.resolve("cpu", "auto", training=True).precision == trains_in
    assert Hardware.resolve("cpu", "auto", training=False).precision == "float32"


@pytest.mark.parametrize(
    ("card", "built", "expected"),
    [
        ((8, 6), "sm_75 sm_80 sm_90a", "cuda"),
        ((12, 0), "sm_75 sm_90 compute_90", "cuda"),
        ((9, 0), "gfx90a gfx942", "cuda"),
        ((6, 1), "sm_75 sm_100 compute_100", "cpu"),
        ((7, 0), "sm_75 sm_80", "cpu"),
        ((12, 0), "sm_75 sm_90", "cpu"),
    ],
)
def test_auto_takes_a_gpu_that_torch_has_code_for(monkeypatch, recwarn, card, built, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: card)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    assert Hardware.resolve("auto", "float32", training=True).device.type == expected
    assert ["so the CPU is used" in str(each.message) for each in recwarn] == [True] * (expected == "cpu")


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_loading_and_unpickling_do_not_start_cuda(monkeypatch, tmp_path, device):
    model = tiny(NPTRegressor, max_steps=1).fit(*table())
    model.save(tmp_path / "model")
    pickled = pickle.dumps(model.set_params(device=device))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in "is_available", "get_device_capability", "_lazy_init":
        monkeypatch.setattr(torch.cuda, name, lambda *_: pytest.fail("CUDA was started"))
    assert load(tmp_path / "model", device).device == pickle.loads(pickled).device == device
    for wrong, message in ("gpu", "must be 'auto'"), ("cuda:1", "no such GPU"):
        with pytest.raises(ValueError, match=message):
            load(tmp_path / "model", wrong)


def test_the_mean_cells_of_an_explanation_are_not_rounded_to_bfloat16():
    X, y = table()
    model, mean_cells = tiny(NPTRegressor, max_steps=1).fit(X, y), []
    for precision in "float32", "bfloat16":
        model.set_params(precision=precision).explain(X[:1])
        explainer = model._model.runtime(model._options(model._model)).memo["explainer"]
        blank = explainer._leave_out(explainer.reference, np.ones((1, 4), dtype=bool))
        mean_cells.append(explainer.predictor.network.cells_of(blank))
    torch.testing.assert_close(*mean_cells)


@pytest.mark.slow_variants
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


@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.cuda)]
)
@pytest.mark.parametrize("name", CHECKS)
def test_each_part_gives_on_a_device_what_it_gives_from_a_file_on_the_cpu(name, device):
    CHECKS[name](device)


@pytest.mark.slow
def test_ids_text_and_spreading_stay_on_the_device_without_a_sync():
    X, y = device_checks.table(300)
    model = tiny(NPTClassifier).fit(X, y > 0)._model
    meta = torch.device("meta")
    network, statistics = model.network.to(meta), model.statistics.to(meta, torch.float32)
    rows = model.table.rows.to(meta, torch.float32)
    assert rows.text_scores.numel() and len(statistics.encoder.keys)
    with FakeTensorMode(allow_non_fake_inputs=True):
        rows = statistics.encode(rows)
        context = network.encode_context(rows, rows.labels.new_zeros(2, len(rows)))
        assert network.predict(rows, context).scores.is_meta
    X, y = table(300)
    model = tiny(NPTClassifier).fit(X, y > 0)._model
    network, guard = model.network.to(meta), model.spreading_guard.to(meta, torch.float32)
    rows = model.table.rows.to(meta, torch.float32)
    with FakeTensorMode(allow_non_fake_inputs=True):
        answers = rows.labels.expand(2, -1, -1)
        assert guard.finds_no_harm(network, network.describe(rows), answers).is_meta
