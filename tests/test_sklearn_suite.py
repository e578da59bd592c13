"""scikit-learn's own tests and checks, run from the installed package on our estimators."""

import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from brisknet import (
    MLPClassifier,
    MLPRegressor,
    NetClassifier,
    NetRegressor,
    TabularClassifier,
    TabularRegressor,
)

REACH_INTO_PRIVATE_ATTRIBUTES = (
    "test_fit",
    "test_gradient",
    "test_learning_rate_warmstart",
    "test_adaptive_learning_rate",
    "test_n_iter_no_change",
    "test_n_iter_no_change_inf",
)
DEMAND_AN_ERROR_WHERE_WE_TRAIN = ("test_early_stopping_stratified", "test_nonfinite_params")

TABULAR = (TabularClassifier(n_members=1), TabularRegressor(n_members=1))

SWAP_AND_RUN = """
import sys, pytest, brisknet, sklearn.neural_network as theirs
theirs.MLPClassifier, theirs.MLPRegressor = brisknet.MLPClassifier, brisknet.MLPRegressor

class Plugin:
    def pytest_collection_modifyitems(self, items):
        assert all(item.module.MLPClassifier is brisknet.MLPClassifier for item in items)
        items[:] = [item for item in items if item.originalname not in sys.argv[1:]]

options = ["-q", "-p", "no:cacheprovider", "--pyargs", "sklearn.neural_network.tests.test_mlp"]
sys.exit(pytest.main(options, plugins=[Plugin()]))
"""


def test_their_mlp_tests_pass(tmp_path: Path):
    left_out = (*REACH_INTO_PRIVATE_ATTRIBUTES, *DEMAND_AN_ERROR_WHERE_WE_TRAIN)
    command = [sys.executable, "-c", SWAP_AND_RUN, *left_out]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def expected_failures(estimator):
    reason = "a repeated row lands in several folds, and a weighted one in a single fold"
    return (
        {"check_sample_weight_equivalence_on_dense_data": reason}
        if hasattr(estimator, "n_members")
        else {}
    )


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [MLPClassifier(), MLPRegressor(), NetClassifier(), NetRegressor(), *TABULAR],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        # These compare predictions to seven digits, which float32 does not have.
        estimator = clone(estimator).set_params(precision="float64")
    check(estimator)
