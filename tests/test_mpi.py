"""Real ranks on this machine. The checks themselves are in `on_ranks.py`."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MPIEXEC = shutil.which(
    "mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
)
pytestmark = pytest.mark.skipif(
    not (MPIEXEC and importlib.util.find_spec("mpi4py")), reason="needs mpi4py and mpiexec"
)


def run_on_ranks(count, *arguments):
    command = [MPIEXEC, "-n", str(count), sys.executable, *arguments]
    return subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=240
    )


@pytest.mark.parametrize(
    ("count", "checks"),
    [
        (2, ["every_solver_and_sparse_rows", "batch_statistics_on_each_back_end", "checkpoints"]),
        (
            3,
            [
                "classes_that_shards_lack",
                "validation_and_scorers",
                "unshuffled_rows_are_dealt_in_turn",
                "one_reduction_per_step",
                "no_seed_streams_and_callbacks",
            ],
        ),
        (3, ["bad_input_on_one_rank", "exceptions_at_any_point_on_one_rank"]),
    ],
)
def test_ranks(count, checks):
    # Run by mpi4py, so that a failed assertion on one rank ends the others.
    result = run_on_ranks(count, "-m", "mpi4py", "on_ranks.py", *checks)
    assert result.stdout.split() == [word for each in checks for word in ("passed", each)], (
        result.stderr
    )
    assert result.returncode == 0


def test_an_uncaught_error_on_one_rank_ends_a_plain_script_with_a_message():
    result = run_on_ranks(2, "on_ranks.py", "an_uncaught_error")
    assert result.returncode != 0
    assert "Rank 1 failed with ZeroDivisionError" in result.stderr
