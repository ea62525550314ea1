"""Write the models of `saved_cases.py`, as this version saves them, with their answers.

    python tests/saved/make.py format4

No file is ever replaced: those of an earlier version are what the tests hold later versions to.
"""

import argparse
import gzip
import json
import pickle
import tempfile
import warnings
from pathlib import Path

import torch
from saved_cases import CASES, RETIRED, answers, attributes, differences, questions

from npt_sklearn import load

HERE = Path(__file__).parent
CURRENT = [name for name in CASES if name not in RETIRED]


def file_names():
    for name in CURRENT:
        yield from (f"{name}.json", f"{name}.npt.gz")
        if CASES[name].pickled:
            yield from (f"{name}.pickle.gz", f"{name}.unfitted.gz")


def fit(name, seed):
    case = CASES[name]
    model = case.estimator(seed).fit(**case.fit_arguments())
    if name == "regressor-with-context":
        return model.with_context(*case.rows(case.n_rows, 5))
    if name == "regressor-appended":
        return model.with_context(*case.rows(50, 5, later=True), append=True)
    if name == "imputer-paper-large-logits":
        # No short fit reaches the bound on the levels' logits, so the first member's are moved around it,
        # and its first level's beyond. The second member only breaks the ties that the bound makes, in
        # favour of the later level. The table's four levels are the last outputs.
        weight, bias = (model.net_.module_.get_parameter(name) for name in ("head_weight", "head_bias"))
        with torch.no_grad():
            bias[0, -4:, 0] += torch.tensor([100, 30, 30, 30])
            weight[1, -4:], bias[1, -4:, 0] = 0, torch.arange(4) / 1000
    return model


def is_steady(model, case):
    """Answers that float32 and float64 disagree on hang on a near tie, which another CPU may break too."""
    for name in questions(case):
        # float64 first: the float32 context that `fit` cached knows nothing of weights changed since.
        fine, coarse = (answers(model, case, precision, [name]) for precision in ("float64", "float32"))
        if any(differences(coarse, fine, 1e-4)):
            return False
    return True


def reaches_its_part(name, model):
    """Held-out rows may speak against spreading, and then the answers would not show it."""
    case = CASES[name]
    X = case.test_rows()[0]
    if name == "classifier-spreading":
        return abs(model.predict_proba(X)[:20] - model.predict_proba(X[:20])).max() > 0.01
    if name == "classifier-unlabeled":
        alone = model.with_context(*case.rows(case.n_rows, 0))
        return abs(model.predict_proba(X[:20]) - alone.predict_proba(X[:20])).max() > 0.1
    return True


def steady_fit(name):
    for seed in range(50):
        if reaches_its_part(name, model := fit(name, seed)) and is_steady(model, CASES[name]):
            return model
    raise RuntimeError(f"With every seed, the answers of {name} depend on the precision.")


def contents(name):
    """File name -> bytes."""
    model = steady_fit(name)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        files = {"npt": Path(folder, "model").read_bytes()}
        if callable(getattr(model, "loss", None)):  # A file drops it, so the record is of the loaded model.
            model = load(Path(folder, "model"), "cpu")
    if CASES[name].pickled:
        files["pickle"] = pickle.dumps(model, protocol=4)
        files["unfitted"] = pickle.dumps(CASES[name].estimator(model.random_state), protocol=4)
    record = {"attributes": attributes(model), "answers": answers(model, CASES[name])}
    packed = {f"{name}.{kind}.gz": gzip.compress(data, mtime=0) for kind, data in files.items()}
    return packed | {f"{name}.json": json.dumps(record, separators=(",", ":")).encode() + b"\n"}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", help="beside this script, such as format2")
    folder = HERE / parser.parse_args(argv).folder
    if taken := [name for name in file_names() if (folder / name).exists()]:
        parser.error(
            f"{folder} already has {taken[0]}, and saved models are never replaced. Name a new folder."
        )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the tables are awkward on purpose
        files = {file: data for name in CURRENT for file, data in contents(name).items()}
    folder.mkdir(exist_ok=True)
    for file, data in files.items():
        (folder / file).write_bytes(data)


if __name__ == "__main__":
    main()
