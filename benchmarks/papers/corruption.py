"""Row corruption (Kossen et al., 2021, section 4.3): the error after shuffling the context's columns.

The control goes the same way without the shuffle, and must give the error of an ordinary `predict`.
Departures: the sizes of `data.estimator`. Our context is stored, so one shuffle serves all test rows, and we
average three. Test rows do not see each other.
"""

from npt_sklearn.inspection import row_corruption

from . import Options, Report, logged
from .data import estimator, splits

PUBLISHED = {"yacht": 52, "boston": 20, "concrete": 7, "protein": 21}  # rise of the RMSE, in percent


def run(options: Options) -> Report:
    firsts, rows = {name: splits(name, options)[0] for name in PUBLISHED}, []
    for architecture in "paper", "compact":
        for name, split in firsts.items():
            model = estimator(split, architecture, options).set_params(transductive=False)
            model.fit(split.X_train, split.y_train)
            result = row_corruption(model, split.X_test, split.y_test, random_state=0)
            figures = {
                "clean": split.error(model.predict(split.X_test)),
                "control": result.clean_error,
                "corrupted": result.corrupted_errors.mean(),
                "rise, %": 100 * result.increase,
                "paper, %": PUBLISHED[name],
            }
            rows.append(logged({"table": name, "architecture": architecture} | figures))
    headline = {
        f"protein_{row['architecture']}_rise": row["rise, %"] for row in rows if row["table"] == "protein"
    }
    return Report(headline, {"tables": rows})
