import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks
from support import tiny

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor

pytestmark = pytest.mark.filterwarnings("ignore")


def checked(cls, architecture, **params):
    return tiny(cls, architecture, n_estimators=1, max_steps=2, precision="float64", **params)


KINDS = [(cls, kind) for cls in (NPTClassifier, NPTRegressor, NPTImputer) for kind in ("compact", "paper")]


def expected_failures(estimator):
    weights = "the held-out rows are drawn by position, and the check shuffles the rows"
    return {
        "check_sample_weight_equivalence_on_dense_data": weights,
        "check_sample_weight_equivalence_on_sparse_data": weights,
    }


@estimator_checks.parametrize_with_checks(
    # These test the estimators' shell, which is the same around either network.
    [checked(cls, "compact") for cls in (NPTClassifier, NPTRegressor, NPTImputer)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    demands_a_score = any(
        word in check.func.__name__ for word in ("_train", "_classes", "class_weight", "one_label")
    )
    check(clone(estimator).set_params(max_steps=25) if demands_a_score else estimator)


@pytest.mark.parametrize(("cls", "kind"), KINDS)
def test_subset_invariance_holds_without_the_test_batch(cls, kind):
    estimator_checks.check_methods_subset_invariance(cls.__name__, checked(cls, kind, transductive=False))


@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor, NPTImputer])
def test_column_names(cls):
    estimator_checks.check_dataframe_column_names_consistency(cls.__name__, checked(cls, "compact"))


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_the_imputers_output(check):
    check("NPTImputer", checked(NPTImputer, "compact"))
