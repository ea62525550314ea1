"""An export takes seconds, so each of a few models has many of the parts that a file must carry."""

import gzip
import json
import pickle
import subprocess
import sys
from functools import partial
from unittest.mock import patch
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from studies.onnx_feed import feed
from support import ROOT, answers, linear, shops, tiny

import npt_sklearn
from npt_sklearn import DataWarning, NPTClassifier, NPTRegressor, load
from npt_sklearn._encoding.columns import RawColumn
from npt_sklearn._encoding.columns.vocabulary import Vocabulary
from npt_sklearn._encoding.features import FeatureEncoder
from npt_sklearn._export import context
from npt_sklearn._export.graph import Graph, typed
from npt_sklearn._export.spelling import plain_cells
from npt_sklearn._model.predictor import Chunk
from npt_sklearn._model.regions import Partition

pytestmark = pytest.mark.filterwarnings("ignore:Some columns")

LEVELS = [0.05, 0.5, 0.99]


def sales(n_rows, seed=0, first_day=0):
    (X, y), rng = shops(n_rows, 80, seed), np.random.default_rng(seed + 7)
    hours, till = 31 * (first_day + np.arange(n_rows)), rng.integers(60, size=n_rows)
    X = X.assign(
        day=pd.Timestamp("1969-06-01") + pd.to_timedelta(hours, "h"),
        took=pd.to_timedelta(rng.integers(900, size=n_rows), "s"),
        colour=rng.choice(["red", "grün", None], n_rows),
        flag=rng.random(n_rows) < 0.5,
        size=pd.Categorical(rng.choice([1.0, 2.5], n_rows)),
        till=3 * till,
        point=rng.normal(size=(n_rows, 2)).tolist(),
        same=1,
    )
    return X, y + hours / 3000 + (X["colour"] == "red") + 2 * X["flag"] + 2 * np.random.default_rng(3).normal(
        size=60
    )[till]


def awkward(X):
    """Gaps, new levels and IDs, and huge numbers."""
    X = X.astype({"flag": object, "size": float, "till": "Int64"}).reset_index(drop=True)
    for row, name in enumerate(X):
        X.loc[row, name] = None
    X.loc[20:22, ["a", "b"]] = [[1e300, 0], [-1e300, 1e-300], [0, -1e30]]
    X.loc[23, ["shop", "colour", "till"]] = "new", "new", 10**9
    X.loc[24:25, "day"] = pd.to_datetime(["1700-02-28", "2200-12-31"])
    return X


def exported(model, folder, *args, **kwargs):
    model.to_onnx(folder / "model.onnx", *args, **kwargs)
    return onnxruntime.InferenceSession(folder / "model.onnx")


def assert_same(found, expected):
    assert_allclose(found.reshape(expected.shape), expected, rtol=0, atol=1e-3 * expected.std())


@pytest.fixture(scope="module")
def regressor(tmp_path_factory):
    """In time order, with a log link, a monotone column and regions; after `load` and `with_context`."""
    (X, y), (more, more_y), folder = sales(900), sales(60, 1, 900), tmp_path_factory.mktemp("onnx")
    params = {"loss": "gamma", "validation_split": "last", "monotonic_cst": {"a": 1}, "max_context": 200}
    with patch("npt_sklearn._model.read_out.MIN_SHARE", 0):
        model = tiny(NPTRegressor, max_steps=30, series_features=None, **params)
        model.fit(X, np.exp(y / 8)).save(folder / "model")
    model = load(folder / "model").with_context(more, np.exp(more_y / 8), append=True)
    fitted = model._model
    assert fitted.encoder.trend.slopes.any() and fitted.encoder.features.n_ids == 2 and fitted.read_out.share
    with patch.object(context, "MAX_FILE_BYTES", 2_000_000):  # so that it is stored as a large context is
        return model, exported(model, folder, pd.concat([X, more]), quantiles=LEVELS), folder / "model.onnx"


@pytest.mark.parametrize("n_rows", [1, 2, 700])
@pytest.mark.slow
def test_a_regressors_file_gives_its_answers_and_quantiles(regressor, n_rows):
    (model, session, _), X = regressor, awkward(sales(700, 2, 500)[0])
    prediction, quantiles, _ = session.run(None, feed(session, X[:n_rows]))
    assert prediction.shape == (n_rows, 1) and quantiles.shape == (n_rows, 1, 3)
    for found, expected in (prediction, model.predict(X)), (quantiles, model.predict(X, quantiles=LEVELS)):
        assert_allclose(found[:, 0].ravel(), expected[:n_rows].ravel(), rtol=0, atol=1e-3 * expected.std())


@pytest.mark.slow
def test_no_rows_get_no_answers_and_an_infinity_gets_nan(regressor):
    session, X = regressor[1], sales(3)[0]
    assert [each.shape for each in session.run(None, feed(session, X[:0]))] == [(0, 1), (0, 1, 3), (0,)]
    inputs = feed(session, X.assign(b=[0, np.inf, 0]))
    inputs["day"] = np.array([[0], [0], [-np.inf]])
    for output in session.run(["prediction", "quantiles"], inputs):
        assert np.isnan(output.reshape(3, -1)).all(1).tolist() == [False, True, True]


@pytest.mark.slow
def test_the_file_forgives_spellings_and_counts_unknown_values(regressor):
    (model, session, _), X = regressor, sales(60, 3, 900)[0]
    respelt = X.assign(
        colour=" " + X["colour"].str.upper(),
        flag=X["flag"].astype(str).str.lower(),
        shop=X["shop"].str.lower() + "  ",
    )
    prediction, _, n_unknown = session.run(None, feed(session, respelt))
    assert_same(prediction, model.predict(X))
    assert not n_unknown.any()
    new = X[:3].assign(colour=["red", "pink", "pink"], shop=["S1", None, "new"])
    assert session.run(["n_unknown"], feed(session, new))[0].tolist() == [0, 1, 2]


@pytest.mark.slow
def test_the_file_is_standard_and_describes_itself(regressor):
    whole = onnx.load(regressor[2])
    onnx.checker.check_model(whole)
    assert {each.domain for each in whole.opset_import} == {"", "ai.onnx.ml"} and not whole.functions
    assert str(ROOT).encode() not in regressor[2].read_bytes()
    metadata = regressor[1].get_modelmeta().custom_metadata_map
    inputs = {each["name"]: (each["kind"], each["unit"]) for each in json.loads(metadata["inputs"])}
    assert inputs["day"] == ("date", "seconds since 1970") and inputs["point"] == ("vector", "")
    assert list(inputs) == [each.name for each in regressor[1].get_inputs()] and "same" not in inputs
    assert json.loads(metadata["quantiles"]) == LEVELS
    assert metadata["npt_sklearn_version"] == npt_sklearn.__version__


@pytest.mark.slow
def test_a_classifier_of_categories_alone_that_spreads_over_unlabelled_rows(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abc"), (400, 12)))  # so many that no two neighbours tie
    monkeypatch.setattr("npt_sklearn._model.spreading.Graph.resembles", lambda *_: True)
    monkeypatch.setattr("npt_sklearn._model.spreading.SpreadingGuard.finds_no_harm", lambda *_: True)
    monkeypatch.setattr("npt_sklearn._model.spreading.SpreadingGuard.has_usual_classes", lambda *_: True)
    model = tiny(NPTClassifier, n_layers=4, transductive=False).fit(X[:90], X[0][:90], X_unlabeled=X[90:])
    assert model._model.runtime(model._options(model._model)).spreader.stored
    session = exported(model, tmp_path)
    label, probabilities, _ = session.run(None, feed(session, X))
    assert_same(probabilities, model.predict_proba(X))
    assert_array_equal(label, model.predict(X))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list("abc")


@pytest.mark.slow
def test_integer_classes_stay_integers_and_a_refused_row_gets_none_of_them(tmp_path):
    X, y = linear(200, 0.3)
    model = tiny(NPTClassifier, precision="float64", transductive=False, max_context=64).fit(
        X, np.where(y > 0, 7, -1)
    )
    session = exported(model, tmp_path)
    label, probabilities = session.run(None, feed(session, X.assign(a=[np.inf, *X["a"][1:]])))
    assert_same(probabilities[1:], answers(model, X)[1:])
    assert label.tolist() == [-(2**63), *model.predict(X)[1:]] and np.isnan(probabilities[0]).all()


@pytest.mark.slow
def test_a_table_of_ids_alone(tmp_path):
    X, y = shops(400, 80)
    model = tiny(NPTRegressor).fit(X[["shop"]], y)
    session = exported(model, tmp_path, X[["shop"]])
    assert_same(session.run(None, feed(session, X))[0], model.predict(X[["shop"]]))


@torch.no_grad()
def test_the_filler_of_a_small_region_changes_no_answer():
    model = tiny(NPTRegressor, max_context=64).fit(*linear(200, 0.3))
    fitted = model._model.with_table(model._model.table)
    predictor = fitted.predictor(model._options(fitted))
    predictor.regions.rows[0] = predictor.regions.rows[0][:10]
    stored, rows = context.StoredRegions(predictor), fitted.table.rows.without_labels()
    padded = stored.put_together([torch.from_numpy(array[0]) for array in stored.arrays])
    found, expected = (predictor.attend(Chunk(rows, region))[1] for region in (padded, predictor.region(0)))
    assert_same(found.numpy(), expected.numpy())


def test_a_row_finds_its_region_through_districts():
    rng = np.random.default_rng(0)

    def centres(count):
        return torch.from_numpy(rng.normal(size=(count, 4))).float()

    regions = [Partition(region=number) for number in range(8)]
    deep = Partition(
        centres(2), (Partition(centres(2), tuple(regions[4:6])), Partition(centres(2), tuple(regions[6:])))
    )
    tree = Partition(centres(3), (Partition(centres(3), tuple(regions[:3])), regions[3], deep))
    graph, points = Graph(), centres(500)
    graph.Identity(context.place(graph, tree, "points"), outputs=["regions"])
    whole = graph.model([typed("points", np.float32, ["rows", 4])], [typed("regions", np.int64, ["rows"])])
    (found,) = onnxruntime.InferenceSession(whole.SerializeToString()).run(None, {"points": points.numpy()})
    assert found.tolist() == tree.place(points).tolist() and len(set(found)) > 5


@pytest.mark.filterwarnings("error:X lacks")
def test_ids_that_x_lacks_get_a_warning(tmp_path):
    X, y = shops(400, 80)
    model = tiny(NPTRegressor).fit(X, y)
    with pytest.raises(DataWarning, match=r"X lacks \d+ of the IDs .* in 'shop'"):
        model.to_onnx(tmp_path / "model.onnx", X[:20])


def old_model():
    return pickle.loads(
        gzip.decompress((ROOT / "tests/saved/format2/classifier-regions.pickle.gz").read_bytes())
    )


def fitted(change=lambda X: X, cls=NPTRegressor, **params):
    X, y = linear(200, 0.1)
    return tiny(cls, max_steps=2, **params).fit(change(X), y > 0)


REFUSED = {
    "text": (
        lambda: fitted(
            lambda X: X[["b"]].assign(note=np.where(X["a"] > 0, "big lot", "small lot")),
            text_features=["note"],
        ),
        "column 'note', of the kind 'text'.*serve the model by load",
    ),
    "sets": (
        lambda: fitted(lambda X: X.assign(tags=[["p", "q"][: i % 3] for i in range(200)]), effort=0.01),
        "column 'tags', of the kind 'set'",
    ),
    "IDs": (lambda: tiny(NPTRegressor).fit(*shops(400, 80)), r"'shop' holds IDs.*to_onnx\(path, X\)"),
    "paper": (partial(fitted, architecture="paper"), "architecture='paper'"),
    "old": (old_model, "version 0.2.0 or earlier.*Fit it afresh"),
    "a name": (
        partial(fitted, lambda X: X.rename(columns={"a": "label"}), NPTClassifier),
        "named 'label'.*Rename",
    ),
    "too large": (fitted, "an ONNX file holds 2 GB.*fewer rows"),
}


@pytest.mark.parametrize(("make", "message"), REFUSED.values(), ids=REFUSED)
def test_what_it_cannot_carry_is_refused_and_an_earlier_file_stays(make, message, tmp_path, monkeypatch):
    monkeypatch.setattr(context, "MAX_FILE_BYTES", 1_000)
    (path := tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(ValueError, match=message):
        make().to_onnx(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_a_missing_extra_gets_the_command_that_installs_it(monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "npt_sklearn._export.file", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx onnxscript"):
        fitted().to_onnx(tmp_path / "model.onnx")


@pytest.mark.slow
def test_the_example_service_answers_records_and_explains_bad_ones(regressor):
    model, X = regressor[0], sales(3, 5)[0]
    records = json.loads(
        X.assign(took=X["took"].dt.total_seconds()).to_json(
            orient="records", date_format="iso", double_precision=15
        )
    )
    without_ours = "import runpy, sys; sys.modules.update(torch=None, npt_sklearn=None); del sys.argv[0]; "
    command = [sys.executable, "-c", without_ours + "runpy.run_path(sys.argv[0], run_name='__main__')"]
    arguments = [ROOT / "examples" / "onnx_service.py", regressor[2], "--port", "0"]
    with subprocess.Popen(
        [*command, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as service:
        try:
            address = service.stdout.readline().split()[-1]

            def post(body):
                return json.load(build_opener(ProxyHandler({})).open(address, body.encode(), timeout=60))

            assert_allclose(
                [each["prediction"][0] for each in post(json.dumps(records))], model.predict(X), rtol=1e-3
            )
            assert post("[]") == []
            for body, message in {
                "{": "not JSON",
                "[3]": "a JSON object for each record",
                json.dumps({"a": 1}): "Record 0 lacks 'b'",
                json.dumps(
                    [records[0], records[0] | {"a": "12 kg"}]
                ): "In record 1, 'a' must be a finite number",
                json.dumps(records[0] | {"a": float("inf")}): "'a' must be a finite number",
                json.dumps(records[0] | {"day": "soon"}): "'day' must be an ISO date, got 'soon'",
                json.dumps(records[0] | {"point": [1]}): "'point' must be 2 finite numbers",
            }.items():
                with pytest.raises(HTTPError) as caught:
                    post(body)
                assert caught.value.code == 400 and message in json.load(caught.value)["error"]
        finally:
            service.kill()


def encoded_by_graph(column, given):
    """The column's numbers and then its level, (results, rows)."""
    graph, form = Graph(), column.onnx_input("cells")
    graph.plain = plain_cells(graph, ["cells"]) if form.dtype is object else {}
    encoded = column.to_onnx(graph, "cells")
    parts = [graph.cast(each, np.float64) for each in [*(encoded.numbers or []), encoded.levels] if each]
    graph.Concat(*parts, axis=1, outputs=["results"])
    whole = graph.model([typed("cells", form.dtype, ["rows", form.width])], [typed("results", np.float64)])
    cells = np.array(given, form.dtype).reshape(-1, form.width)
    return onnxruntime.InferenceSession(whole.SerializeToString()).run(None, {"cells": cells})[0].T


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        (("a", "b"), ["a", "b", "c", "new", "", " "]),
        (("New York", "Köln", "US", "us"), [" new  york ", "NEW_YORK", "NewYork", "KÖLN", "US", "us", "Us"]),
        (("00007", "0", 12, "room 07"), [7, 7.0, "00007", 0, "012", "12.0", "room 7", 10**30]),
        ((False, True), [True, "true", "FALSE", 1, "0", "maybe"]),
        (("a b c d e f g h",), ["A B  C D E F G H ", "a b c d e f g"]),
    ],
)
def test_a_category_gets_the_code_that_predict_gives_it(levels, cells, is_open):
    column = Vocabulary(levels, rare=() if is_open else ("c",), is_open=is_open, ignored=False)
    expected = [column.read(RawColumn("kind", pd.Series([cell], dtype=object))).levels[0] for cell in cells]
    assert_array_equal(encoded_by_graph(column, list(map(str, cells)))[0], expected)


HOURS = pd.date_range("2024", periods=600, freq="17h", tz="Europe/Berlin")
SECONDS, DAYS = HOURS.as_unit("s").asi8, HOURS.tz_localize(None).normalize()
DIGITS = DAYS.strftime("%Y%m%d").astype(int)
AS_A_SERVICE_GIVES_THEM = {
    "a zone": (HOURS, SECONDS),
    "offsets": (HOURS.astype(str), np.c_[SECONDS, [each.utcoffset().seconds for each in HOURS]]),
    "digits": (DIGITS, DIGITS),
    "digits as seconds": (DIGITS, DAYS.as_unit("s").asi8),
    "patterns": ([f"{i} {'GT'[i % 2]}B" for i in range(1, 61)], [[i, 1 + i % 2] for i in range(1, 61)]),
    "two numbers": ([f"{i}/{i % 7}" for i in range(60)], [[i, i % 7] for i in range(60)]),
    "m2": ([f"{i} m2" for i in range(60)], list(range(60))),
    "an order": (pd.Categorical(["S", "L", "M"], ["S", "M", "L"], ordered=True), ["s", "L", "M"]),
}


@pytest.mark.parametrize("name", AS_A_SERVICE_GIVES_THEM)
def test_a_column_gets_the_numbers_that_predict_gives_it(name):
    cells, given = AS_A_SERVICE_GIVES_THEM[name]
    table = pd.DataFrame({"c": cells}).reindex(range(len(cells) + 1))
    column = FeatureEncoder.fit(table, {"monotonic_cst": [int(name == "an order")]}).columns[0]
    numbers, levels, *_ = column.read(RawColumn.at(table, 0))
    gap = "" if name == "an order" else np.full(np.shape(given)[1:], np.nan)
    assert_allclose(
        encoded_by_graph(column, [*given, gap]),
        [*numbers, levels][: column.n_numbers + bool(column.n_levels)],
        atol=1e-6,
        rtol=0,
    )


def test_the_manuals_as_input_gives_seconds():
    code = (
        (ROOT / "docs" / "serving.md").read_text(encoding="utf-8").split("def as_input")[1].split("\n\n\n")[0]
    )
    exec(f"def as_input{code}", names := {"pd": pd})
    spans = pd.Series(pd.to_timedelta([90, None], "s")).dt.as_unit("us")
    for cells in spans, pd.Timestamp(0) + spans:
        assert_array_equal(names["as_input"](cells, "tensor(double)"), [[90], [np.nan]])
