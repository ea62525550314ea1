"""The README's and the manual's code runs as written, and the manual builds.

With REDRAW=1 in the environment, each page's last figure replaces the picture that has the page's name.
"""

import copy
import os
import re
import runpy
import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from support import ROOT

matplotlib.use("Agg")

START = ROOT / "docs" / "index.md"
#: What holds after each page's code, and not before it.
OUTCOMES = {
    "children.md": [
        "f'# {model.column_kinds_}' in code and 0.72 < model.score(X[1200:], y[1200:]) < 0.9",
        "np.abs(contributions[..., 1]).mean(0).argmax() == 2",
        "np.corrcoef(spent, contributions[:, 2, 1])[0, 1] > 0.6",
    ],
    "churn.md": [
        "0.3 < y['event'].mean() < 0.7 and model.score(X_test, y_test) > 0.68",
        "(curves[:, 0] == 1).all() and (np.diff(curves) <= 1e-12).all() and len(display.lines_) == 4",
        # Of the subscribers who could be followed for 90 days, about as many left as their curves say.
        "abs((churn_in_90_days - (y_test['days'] <= 90))[X_test['trial_ended'] < '2025-10'].mean()) < 0.05",
        "days_paid_in_first_year[risk.argmin()] > days_paid_in_first_year[risk.argmax()] + 100",
        "(display.curves[:2, 365] > display.curves[2:, 365] + 0.2).all()",
        "np.allclose(base + contributions.sum(1), risk[:5], atol=1e-4)",
    ],
    "entities.md": [
        "f'# {model.entity_features_}' in code",
        "answers.eval('low <= truth <= high').groupby(is_new).mean().between(0.75, 0.99).sum() == 2",
        "answers.eval('high - low')[is_new].mean() > 1.6 * answers.eval('high - low')[is_known].mean()",
        "8.5 < -search.best_score_ < 13",  # The patients' own levels and the noise have a deviation of 10.4.
    ],
    "explain.md": [
        "np.allclose(base + contributions.sum(1), model.predict(X_test))",
        "weights.shape == indices.shape == (len(X_test), 5)",
        "np.corrcoef(unseen, y)[0, 1] > 0.5 and len(suspects) == 10",
        "len(vectors) == len(X) and vectors.std(0).max() > 0",
        "sum(plt.figure(n).axes[0].has_data() for n in plt.get_fignums()) == 3",
    ],
    "forecast.md": [
        "f'# {model.series_features_}' in code and (forecast / y[~past] - 1).abs().mean() < 0.12",
        "y[~past].between(low, high).mean() > 0.7 and len(misses) == 4 and misses.max() < 0.08",
    ],
    "input.md": [
        "printed == str(model.column_kinds_) and f'# {printed}' in code",
        "len(model.neighbors()[1]) == 20",
        "X.isna().any(axis=None) and filled.notna().all(axis=None)",
    ],
    "method.md": ["printed == 'torch.Size([8, 1, 10])'"],
    "pricing.md": [
        "np.allclose(expected, per_year * test['vehicle_years'], rtol=1e-4)",
        "abs(expected.sum() / test['claims'].sum() - 1) < 0.1",
        "abs(premium.sum() / test['cost'].sum() - 1) < 0.15",
        "rates['expected'].iloc[0] > 1.4 * rates['expected'].iloc[5]",
        "(high % 1 == 0).all() and test['claims'].between(low, high).mean() > 0.85",
    ],
    "review.md": [
        "(with_a_raise - risk).max() < 1e-6",
        "np.abs(calibration.prob_true - calibration.prob_pred).max() < 0.12",
        "base[0, 1] < 0.2 < base[0, 1] + contributions[0, :, 1].sum() and reasons.iloc[0] > 0",
        "np.allclose(probabilities, model.predict_proba({k: v[0] for k, v in request.items()}), atol=1e-3)",
    ],
    "serving.md": [
        "as_input(pd.Series(['a', None]), 'tensor(string)').tolist() == [['a'], ['']]",
        "str(as_input(pd.to_datetime(pd.Series(['1970-01-02', None])), '').tolist()) == '[[86400.0], [nan]]'",
        "np.allclose(prediction[:, 0], model.predict(X_test), atol=0.1) and quantiles.shape[1:] == (1, 2)",
        "np.allclose(load('diabetes.npt').predict(X_test), model.predict(X_test))",
        "len(updated.neighbors()[1]) == len(X) and len(replaced.neighbors()[1]) == 100",
    ],
    "targets.md": [
        "0.72 < (days['baked'] > days['demand']).mean() < 0.88",
        "model.predict(X.drop(columns='s5')).shape == (len(X), 2)",
        "chances.shape == (92, 3) and np.corrcoef(chances['worse'], y[350:])[0, 1] > 0.4",
        "abs(chances['worse'].mean() - (y > 140).mean()) < 0.12",  # Reading NaN as 0 would halve it.
    ],
    "tuning.md": [
        "all(getattr(model, name) == best[name] and model.n_steps_ for name in space)",
        "len(study.trials) == 3 and 0.3 < study.best_value < 0.8",
    ],
    "tutorial.md": [
        "f'# {model.column_kinds_}' in code",
        "model.score(X_next, y_next) > 0.9 and y_next.between(low, high).mean() > 0.7",
        "model.entity_features_ == ['seller']",
        "np.allclose(base + contributions.sum(1), prices[:1])",
        "model.predict([listing]) > model.predict([listing | {'title': 'Pine wardrobe, as new'}]) + 40",
        "after < 0.9 * before and len(load('prices.npt').neighbors()[1]) == 2700",
    ],
    "uncertainty.md": ["((low < y_test) & (y_test < high)).mean() > 0.75"],
}


def code_of(page):
    return "".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


@pytest.fixture(scope="module")
def started():
    """The names that Getting started leaves, from which the other pages go on."""
    names = {}
    exec(code_of(START), names)
    return names


def test_getting_started_learns(started):
    assert started["model"].score(started["X_test"], started["y_test"]) > 0.25


def test_the_readme_stands_alone():
    names = {}
    exec(code_of(ROOT / "README.md"), names)
    assert names["model"].score(names["X_test"], names["y_test"]) > 0.9


@pytest.mark.parametrize(
    "page", [p for p in sorted(START.parent.glob("*.md")) if p != START and code_of(p)], ids=lambda p: p.name
)
def test_a_page_runs_and_does_what_it_says(page, started, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.close("all")
    for name in "listings", "orders", "policies", "shops", "subscribers", "visits":
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    names = {key: copy.deepcopy(v) if isinstance(v, BaseEstimator) else v for key, v in started.items()}
    code = code_of(page)
    exec(code, names)
    names |= {"np": np, "plt": plt, "code": code, "printed": capsys.readouterr().out.strip()}
    if (picture := page.parent / "images" / f"{page.stem}.png").name in page.read_text(encoding="utf-8"):
        assert plt.gcf().axes[0].has_data()
        if os.environ.get("REDRAW"):
            plt.savefig(picture, dpi=100)
    assert not [outcome for outcome in OUTCOMES[page.name] if not eval(outcome, names)]


def test_the_site_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    reference = (tmp_path / "api" / "index.html").read_text(encoding="utf-8")
    assert "Seconds for" in reference and "with_context" in reference and "{parameters}" not in reference


def test_every_file_that_the_docs_name_exists():
    pages = [ROOT / "README.md", *START.parent.glob("*.md")]
    pattern = r"\b(?:examples|benchmarks|npt_sklearn|tests)/[\w/]+\.py"
    named = {path for page in pages for path in re.findall(pattern, page.read_text(encoding="utf-8"))}
    assert named and not [path for path in named if not (ROOT / path).exists()]


@pytest.mark.slow
def test_the_pipeline_with_embeddings_knows_words_that_it_was_not_trained_on():
    pytest.importorskip("sentence_transformers")
    names, page = {}, (ROOT / "docs" / "input.md").read_text(encoding="utf-8")
    exec(re.search(r"```py\n(from sentence_transformers.*?)```", page, re.DOTALL)[1], names)
    foods = ["tea", "soup", "bread", "coffee", "cheese", "pasta", "jam", "rice", "cake", "salad"]

    def reviews(good, bad):
        X = pd.DataFrame({"review": [f"This {food} is {word}" for word in good + bad for food in foods]})
        return X, np.repeat([True, False], len(X) // 2)

    good = ["good", "great", "tasty", "lovely", "perfect", "superb", "amazing", "fantastic"]
    bad = ["bad", "awful", "stale", "nasty", "horrible", "poor", "gross", "dreadful"]
    pipeline = names["pipeline"].fit(*reviews(good, bad))
    assert pipeline.score(*reviews(["excellent", "wonderful"], ["terrible", "disgusting"])) > 0.85
