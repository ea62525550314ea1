import io

import numpy as np
import pandas as pd
import pytest
from harness.plot import plot_error_against_time
from harness.scoring import by_class, error
from harness.summary import ratio_table, summarize


def test_summary_of_known_errors():
    errors = pd.DataFrame(
        {
            "reference": [1, 10, 0, 4, np.inf],
            "good": [0.1, 8, 0, 6, 1],
            "failing": [0.9, np.inf, 0, 4, 1],
            "partial": [0.5, np.nan, np.nan, np.nan, 1],
        }
    )
    summary = summarize(ratio_table(errors, "reference"))
    assert summary.index.tolist() == ["partial", "good", "reference", "failing"]
    assert summary.loc["good"].tolist() == pytest.approx(
        [4, 0, (0.5 * 0.8 * 1.5) ** 0.25, 0.9, 2, 1.5, 7 / 4]
    )
    assert summary.loc["failing"].tolist() == pytest.approx([4, 1, 1.8**0.25, 1, 1, np.inf, 8.5 / 4])
    assert summary.loc["partial", "datasets"] == 1
    assert np.isnan(summary.loc["partial", "mean_rank"])


def test_a_class_that_training_lacked_costs_the_clipped_loss():
    probabilities = by_class([[0.25, 0.75], [0.5, 0.5]], ["z", "a"], ["a", "new", "z"])
    assert error(["a", "new"], probabilities) == pytest.approx(-(np.log(0.75) + np.log(1e-7)) / 2)


@pytest.mark.parametrize(
    ("row", "columns"), [([np.nan, 1], "ab"), ([2, 3], "ab"), ([-1, 2], "ab"), ([0.5, 0.5], [0, 1])]
)
def test_unusable_probabilities_are_refused(row, columns):
    with pytest.raises(ValueError, match=r"predict_proba|classes_"):
        by_class([row], columns, ["a", "b"])


def test_the_plot_puts_models_at_their_geometric_means_and_takes_any_name():
    ratios = pd.DataFrame({"$^$": [1.0, 1.0], "_ours": [0.64, 1.0]})
    seconds = pd.DataFrame({"$^$": [np.nan, np.nan], "_ours": [1.0, 100.0]})
    figure = plot_error_against_time(ratios, seconds, "$^$")
    figure.savefig(io.BytesIO(), dpi=20)
    assert figure.axes[0].collections[1].get_offsets()[0].tolist() == pytest.approx([10, 0.8])
    assert [text.get_text() for text in figure.legends[0].texts] == [
        "_ours: 0.800",
        r"\$^\$: 1.000, not timed",
    ]
