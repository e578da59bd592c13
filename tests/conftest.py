import numpy as np
import pytest

from brisknet.backends.native.codegen.targets import runnable_targets


@pytest.fixture(params=[target.name for target in runnable_targets()])
def target(request, monkeypatch):
    """Each instruction set that this CPU runs: AVX2 is tested on an AVX-512 host too."""
    monkeypatch.setenv("BRISKNET_TARGET", request.param)
    return request.param


@pytest.fixture(params=["float64", "float32"])
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture(params=["native", "numpy"])
def backend(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
