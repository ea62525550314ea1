"""What users' code and commands may rely on. Adding to it passes; removing or reordering fails.

`public_surface.json` has a list for each module, class, function and script. To pin what a release adds:

    PYTHONPATH=benchmarks python tests/test_public_surface.py
"""

import argparse
import dataclasses
import inspect
import json
import runpy
from pathlib import Path
from unittest import mock

import pandas as pd
from harness.models import BUILT_IN

import npt_sklearn

PINNED = Path(__file__).with_name("public_surface.json")
BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
INHERITED = ("fit_transform", "get_feature_names_out", "get_params", "score", "set_output", "set_params")


def signature(function):
    """Such as "X", "n_neighbors=5" and, if it can only be given by name, "*, groups=None"."""
    described = []
    for p in inspect.signature(function).parameters.values():
        if p.name != "self" and not p.name.startswith("_"):
            text = str(p.replace(annotation=p.empty))
            described.append(
                {p.KEYWORD_ONLY: f"*, {text}", p.POSITIONAL_ONLY: f"{text}, /"}.get(p.kind, text)
            )
    return described


def library():
    for module in npt_sklearn, npt_sklearn.nn, npt_sklearn.inspection:
        yield module.__name__, list(module.__all__)
        for name in module.__all__:
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(item) and issubclass(item, Warning):
                continue
            if callable(item):
                yield f"{path}()", signature(item)
            if inspect.isclass(item):
                methods = {n: m for n, m in inspect.getmembers(item, callable) if not n.startswith("_")}
                ours = [n for n in methods if getattr(methods[n], "__module__", "").startswith("npt_sklearn")]
                yield f"{path} methods", [n for n in methods if n in ours or n in INHERITED]
                yield from ((f"{path}.{n}()", signature(methods[n])) for n in ours)


def fitted():
    X = pd.DataFrame({"a": [0.0, 1.0, 2.0, 3.0] * 10, "b": ["x", "y"] * 20})
    for cls in npt_sklearn.NPTClassifier, npt_sklearn.NPTImputer, npt_sklearn.NPTRegressor:
        model = cls(n_estimators=1, embedding_dim=2, max_steps=2, device="cpu").fit(X, [0, 1] * 20)
        path = f"npt_sklearn.{cls.__name__}"
        names = sorted({*dir(model), *dir(cls)})
        yield f"{path} fitted", [n for n in names if n.endswith("_") and not n.startswith("_")]
        yield f"{path}.settings_", [field.name for field in dataclasses.fields(model.settings_)]
        yield f"{path}.history_", sorted(model.history_[-1])


class Parsed(Exception):
    """Stops a script as soon as it has built its parser, which is the argument."""


def parser_of(script):
    def stop(parser, *args, **kwargs):
        raise Parsed(parser)

    try:
        with mock.patch.object(argparse.ArgumentParser, "parse_known_args", stop):
            runpy.run_path(str(script), run_name="__main__")
    except Parsed as parsed:
        return parsed.args[0]
    raise AssertionError(f"{script.name} parsed no arguments.")


def scripts():
    paths = sorted(BENCHMARKS.glob("*.py"))
    yield "benchmarks", [path.name for path in paths]
    yield "openml_benchmark.py --models", list(BUILT_IN)
    for path in paths:
        if "__main__" not in path.read_text(encoding="utf-8"):
            continue
        flags, required = [], []
        for action in parser_of(path)._actions:
            for name in action.option_strings or [action.dest]:
                if action.dest != "help":
                    flags.append(name if action.nargs == 0 else f"{name}={action.default}")
                if action.required and action.nargs != "*":  # Python 3.11 calls those required too
                    required.append(name)
                if action.choices:
                    yield f"{path.name} {name}", list(action.choices)
        yield path.name, flags
        yield f"{path.name} requires", required


def surface():
    return dict([*library(), *fitted(), *scripts()])


def breaks(name, before, now):
    rest = iter(now)
    if lost := next((entry for entry in before if entry not in rest), None):
        yield f"{name}: {lost} is gone, changed or out of order"
    added = [entry for entry in now if entry not in before]
    if name.endswith("()"):
        by_position = [entry for entry in before if not entry.startswith("*")]
        if now[: len(by_position)] != by_position:
            yield f"{name}: must begin with {by_position}"
        added = [entry for entry in added if entry.removeprefix("*, ").removesuffix(", /").isidentifier()]
    if name.endswith(("()", " requires")) and added:
        yield f"{name}: old calls lack {added}"


def test_nothing_public_is_removed_or_reordered():
    pinned, now = json.loads(PINNED.read_text()), surface()
    broken = [f"{name} is gone" for name in pinned if name not in now]
    broken += [line for name in pinned if name in now for line in breaks(name, pinned[name], now[name])]
    assert not broken, "\n".join(broken)


if __name__ == "__main__":
    test_nothing_public_is_removed_or_reordered()
    lines = [f"{json.dumps(name)}: {json.dumps(entries)}" for name, entries in surface().items()]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
