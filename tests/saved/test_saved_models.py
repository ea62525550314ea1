"""Every later version must open these files and give these answers. Never write them again.

Only public names are used here, so that no rearrangement of the package needs a change in this folder.
"""

import gzip
import json
import pickle
from dataclasses import replace
from pathlib import Path

import make
import pandas as pd
import pytest
from saved_cases import (
    CASES,
    WHOLE_CONTEXT,
    answers,
    as_json,
    attributes,
    differences,
    finest_output,
)
from saved_tables import customers, months, orders, panel, shops, visits, work
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from npt_sklearn import NPTClassifier, NPTImputer, load
from npt_sklearn._legacy.model import made_current
from npt_sklearn._model.model import FittedModel
from npt_sklearn._model.read_out import ReadOut

pytestmark = pytest.mark.filterwarnings("ignore:Some columns", "ignore:These quantiles are not")

HERE = Path(__file__).parent
READ_IN_FLOAT32 = shops, work, customers, orders, panel, months, visits


def find(*kinds):
    return sorted(path for kind in kinds for path in HERE.glob(f"format*/*.{kind}"))


def each(paths, is_slow=lambda path: False):
    cases = [pytest.param(path, marks=[pytest.mark.slow] * is_slow(path)) for path in paths]
    return pytest.mark.parametrize("path", cases, ids=lambda path: f"{path.parent.name}/{path.name}")


def is_further_case(path):
    """Every file is held to its answers in `make test`. These are left out of the other tests there."""
    is_early = path.parent.name in ("format1", "format2") and path.suffix == ".gz"
    return is_early or ".pickle" in path.suffixes or "districts" in path.name


MODELS = find("npt.gz", "pickle.gz")
TABLE_MODELS = find("npt", "pickle")  # in format 1 alone: fitted on the first 32 rows of table.csv


def name_of(path):
    return path.name.partition(".")[0]


def record_of(path):
    return json.loads(path.with_name(f"{name_of(path)}.json").read_text())


@pytest.fixture
def model(path, tmp_path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if ".npt" not in path.suffixes:
        return pickle.loads(data).set_params(device="cpu")
    (tmp_path / "old.npt").write_bytes(data)
    return load(tmp_path / "old.npt", device="cpu")


def assert_same(found, recorded, tolerance=1e-6):
    wrong = list(differences(found, recorded, tolerance))
    assert not wrong, "\n".join([f"{len(wrong)} differences", *wrong[:10]])


def tolerance_of(path, question):
    """IDs, text and sets are read in float32. On new rows their ridge is solved again, and only roughly."""
    if path in TABLE_MODELS or CASES[name_of(path)].table not in READ_IN_FLOAT32:
        return 1e-6
    return 5e-2 if question.startswith(("with_context", "appended", "row_corruption", "warm")) else 1e-4


def table_rows(model):
    """The arguments of `fit`, and the test rows."""
    X = pd.read_csv(HERE / "table.csv")
    y = X.pop("target")
    if isinstance(model, NPTClassifier):
        y = y.gt(0).map({True: "up", False: "down"})
    return {"X": X[:32], "y": y[:32]}, X[32:]


def table_answers(model):
    X = table_rows(model)[1]
    if isinstance(model, NPTImputer):
        return as_json(model.transform(X)[["size", "colour"]].to_dict("list"))
    found = {"predict": model.predict(X), "neighbors": model.neighbors(X, 2)[0], "embed": model.embed(X[:2])}
    if isinstance(model, NPTClassifier):
        return as_json(found | {"predict_proba": model.predict_proba(X)})
    return as_json(found | {"quantiles": model.predict(X, quantiles=[0.1, 0.9])})


def test_no_file_is_missing():
    assert len(TABLE_MODELS) == 8
    assert len([path for path in MODELS if path.parent.name == "format1"]) == 12
    assert len([path for path in MODELS if path.parent.name == "format2"]) == 23
    assert len([path for path in MODELS if path.parent.name == "format3"]) == 26
    assert len([path for path in MODELS if path.parent.name == "format4"]) == 32
    newest = max(HERE.glob("format*"), key=lambda folder: int(folder.name.removeprefix("format")))
    assert set(make.file_names()) <= {path.name for path in newest.iterdir()}


def content(path):
    data = gzip.decompress(path.read_bytes())
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return json.loads(header["__metadata__"]["npt_sklearn"])["content"]["model"]


def test_the_models_of_format_2_reach_each_of_its_parts():
    states = [content(path) for path in HERE.glob("format2/*.npt.gz")]
    regressors, classifiers = ([state for state in states if state[kind]] for kind in ("targets", "classes"))
    columns = [column for state in states for column in state["features"]["columns"]]
    assert {column["type"] for column in columns} == {"quantity", "vocabulary", "text", "vector"}
    assert len({state["targets"]["loss"]["name"] for state in regressors}) == 5
    assert {state["matching"]["link"] for state in states if state["matching"]} == {
        "identity",
        "log",
        "logit",
    }
    assert {state["trend"]["in_logs"] for state in states if state["trend"]} == {False, True}
    assert all(any(state["read_out"]["share"] for state in kind) for kind in (regressors, classifiers))
    assert any(state["held_out"] and state["read_out"]["offsets"] for state in classifiers)


def test_the_models_of_format_3_reach_each_of_its_parts():
    states = [content(path) for path in HERE.glob("format3/*.npt.gz")]
    encoders = [state["encoder"] for state in states]
    columns = [column for encoder in encoders for column in encoder["features"]["columns"]]
    sets = [column for column in columns if column["type"] == "set"]
    assert {column["type"] for column in columns} == {"quantity", "vocabulary", "text", "vector", "set"}
    assert {column.get("direction", 0) for column in columns} == {-1, 0, 1}
    assert {(column["joined"], bool(column["clock"])) for column in sets} > {(True, False), (False, True)}
    poolings = [encoder["pooling"]["networks"] for encoder in encoders if encoder["pooling"]]
    assert {any(".between." in name for name in weights) for weights in poolings} == {False, True}
    links = {encoder["target_encoder"]["link"] for encoder in encoders if encoder["target_encoder"]}
    assert links == {"identity", "log", "logit"}
    assert {kernel["type"] for state in states for kernel in state["read_out"]["kernels"]} == {
        "columns",
        "keys",
    }
    assert any(part["parts"] for state in states for part in state["regions"]["partition"]["parts"])
    assert any(state["spreading_guard"] for state in states) and any(each["trend"] for each in encoders)


def test_the_models_of_format_4_reach_each_of_its_new_parts():
    states = [content(path) for path in HERE.glob("format4/*.npt.gz")]
    encoders = [state["encoder"] for state in states]
    targets = {"none", "classes", "labels", "numbers", "median", "quantile", "tweedie", "custom", "survival"}
    assert {encoder["target"]["type"] for encoder in encoders} >= targets
    assert "compound" in {column["type"] for each in encoders for column in each["features"]["columns"]}
    histories = [encoder["history"] for encoder in encoders if encoder["history"]]
    kinds = {(each["is_baseline"], each["in_logs"][0]) for each in histories}
    assert kinds == {(True, True), (True, False), (False, False)}
    assert any(each["calendar"]["seasons"] and each["covariates"]["positions"] for each in histories)
    assert all(any(encoder[part] for encoder in encoders) for part in ("offset", "trend", "pooling"))
    assert any(state["for_new_entities"] for state in states)
    assert any(state["calibration"]["factors"] for state in states)


def test_make_replaces_no_file(tmp_path, capsys):
    kept = tmp_path / list(make.file_names())[-1]
    kept.write_text("earlier")
    with pytest.raises(SystemExit):
        make.main([str(tmp_path)])
    assert "never replaced" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [kept] and kept.read_text() == "earlier"


@each(MODELS)
def test_a_saved_model_gives_its_recorded_answers(path, model):
    record = record_of(path)
    assert_same(attributes(model), record["attributes"])
    for name, found in answers(model, CASES[name_of(path)], only=record["answers"]).items():
        assert_same({name: found}, {name: record["answers"][name]}, tolerance_of(path, name))


@each(MODELS, is_further_case)
def test_it_gives_them_in_its_own_precision_too(path, model):
    """On the whole context, where no rounding can move a row to another region."""
    found = answers(model, CASES[name_of(path)], model.precision, only=["whole context"])
    assert_same(found["whole context"], record_of(path)["answers"]["whole context"], 1e-3)


@each(TABLE_MODELS)
def test_a_model_of_the_small_table_gives_its_recorded_answers(path, model):
    assert_same(table_answers(model), record_of(path), 1e-4)


@each(MODELS + TABLE_MODELS, is_further_case)
def test_it_can_be_saved_and_pickled_again(path, model, tmp_path):
    model.save(tmp_path / "new.npt")
    record = record_of(path)
    for again in load(tmp_path / "new.npt", device="cpu"), pickle.loads(pickle.dumps(model)):
        assert again.get_params() == model.get_params()
        if path in TABLE_MODELS:
            assert_same(table_answers(again), record, 1e-4)
        else:
            names = [
                name for name in ("training rows", "quantiles", "neighbors") if name in record["answers"]
            ]
            expected = {name: record["answers"][name] for name in names}
            assert_same(attributes(again), record["attributes"])
            found = answers(again, CASES[name_of(path)], only=names)
            assert_same(found, expected, tolerance_of(path, "training rows"))


@each(MODELS + TABLE_MODELS + find("unfitted.gz"))
def test_it_has_every_parameter_of_today(path, model):
    params = model.get_params()
    assert params.keys() == type(model)().get_params().keys()
    assert clone(model).get_params() == params
    assert repr(model).startswith(f"{type(model).__name__}(") and "embedding_dim=2" in repr(model)


@each(MODELS + TABLE_MODELS, is_further_case)
def test_a_warm_start_goes_on_from_its_weights(path, model):
    """At a rate too low to move a weight, the answers must stay."""
    if path in TABLE_MODELS:
        arguments, X = table_rows(model)
    else:
        case = CASES[name_of(path)]
        arguments, X = case.fit_arguments(), case.test_rows()[0][:20]
        if name_of(path) == "regressor-with-context":
            arguments = dict(zip("Xy", case.rows(case.n_rows, 5), strict=True))
        if name_of(path) in ("regressor-appended", "classifier-unlabeled"):
            arguments.pop("X_unlabeled", None)  # a warm start no longer spreads over them
            model = model.with_context(**arguments)
        if name_of(path) in ("regressor-sets", "classifier-siblings") and not model._model.seen:
            model = model.with_context(**arguments)  # An old model's warm start pools its rows as new ones.
        if name_of(path) == "regressor-own-loss":
            model.set_params(loss=case.params["loss"])  # A file does not keep it.
        if name_of(path) == "classifier-regions":
            arguments = {name: arguments[name] for name in ("X", "y", "sample_weight")}
            model = model.with_context(**arguments)  # with X_val, the read-out would be fitted anew
    model.set_params(max_context=WHOLE_CONTEXT)

    def output(model):
        if path in TABLE_MODELS:
            return table_answers(model) | {"quantiles": None}  # a warm start drops their calibration
        return as_json(finest_output(model._with_model(uncorrected(model._model)), X))

    def uncorrected(fitted):
        """A warm start balances the answers' total. From format 4 on, it also fits the read-out anew."""
        return fitted and replace(
            fitted,
            calibration=replace(fitted.calibration, factors=()),
            read_out=ReadOut() if earlier.seen else fitted.read_out,
            for_new_entities=uncorrected(fitted.for_new_entities),
        )

    # An old model loses its peers and its read-out, so its answers are held to those of its other weights.
    earlier = model._model
    before, n_steps = output(model._with_model(made_current(earlier))), model.n_steps_
    model.set_params(warm_start=True, max_steps=2, learning_rate=1e-12).fit(**arguments)
    assert model.n_steps_ == n_steps + 2
    assert (type(model._model), type(model._model.read_out)) == (FittedModel, ReadOut)
    assert not getattr(model._model.network, "peers", None)
    for name, weights in model._model.network.state_dict().items():
        assert weights.float().allclose(earlier.network.state_dict()[name].float(), atol=1e-6)
    # The effects of the siblings' tags are solved again, beside the newly pooled numbers.
    tolerance = 0.12 if name_of(path) == "classifier-siblings" else tolerance_of(path, "warm start")
    if (
        earlier.encoder.trend
        and not earlier.encoder.trend.slopes.any()
        and model._model.encoder.trend.slopes.any()
    ):
        return  # It has found a drift that the earlier version missed, which rightly moves its answers.
    assert_same(output(model), before, max(tolerance, 1e-4))


@each(find("unfitted.gz"))
def test_an_unfitted_pickle_keeps_its_parameters_and_fits(path, model):
    case = CASES[name_of(path)]
    X = case.test_rows()[0][:5]
    assert_same(as_json(model.get_params()), record_of(path)["attributes"]["params"])
    with pytest.raises(NotFittedError):
        finest_output(model, X)
    assert len(finest_output(model.set_params(max_steps=2).fit(**case.fit_arguments()), X)) == 5
