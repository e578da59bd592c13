"""No kernel reads or writes outside its buffers."""

import ctypes

import numpy as np
import pytest
from scipy import sparse

from brisknet import MLPClassifier, NetClassifier
from brisknet.architecture import architecture_of
from brisknet.backends import contract
from brisknet.backends.native import run
from brisknet.backends.native.codegen.targets import TARGETS, with_bfloat16
from brisknet.backends.native.planning import graph
from brisknet.backends.rows import Scaling
from brisknet.layers import Dense
from helpers import before_a_guard_page, blobs
from random_networks import random_network

GUARD_BYTES = 4096
POISON = 0xFF  # NaN in either precision, so that any use of it shows in the results


@pytest.fixture
def guarded(monkeypatch):
    """Poison all scratch, and put guards around each piece. Gives a check of the guards."""
    blocks, guards, graphs = [], {}, []

    def allocate(n_bytes):
        blocks.append(np.full(n_bytes + 2 * GUARD_BYTES, POISON, np.uint8))
        return blocks[-1][GUARD_BYTES:-GUARD_BYTES]

    def padded_zeros(size, dtype):
        values = allocate(size * dtype.itemsize + contract.CACHE_LINE)[
            : size * dtype.itemsize
        ].view(dtype)
        values[:] = 0
        return values

    def with_guard(reserve, counter):
        def reserve_with_guard(self, n_bytes):
            address = reserve(self, n_bytes)
            guards.setdefault((id(self.writer._constants), counter), []).append(
                getattr(self, counter)
            )
            setattr(self, counter, getattr(self, counter) + GUARD_BYTES)
            graphs.append(self)
            return address

        return reserve_with_guard

    runs, start_run = [], run.Run.__init__

    def remember_run(self, *arguments, **named):
        start_run(self, *arguments, **named)
        runs.append(self)

    def check():
        assert blocks
        for block in blocks:
            assert (block[:GUARD_BYTES] == POISON).all()
            assert (block[-GUARD_BYTES:] == POISON).all()
        for each in runs:
            words, program = each._words, each._plan.program
            local = int(words[run.Control.LOCAL])
            for counter, start in (
                ("shared_bytes", local - each._plan.shared_bytes),
                ("local_bytes", local),
            ):
                for offset in guards.get((id(program.constants), counter), ()):
                    assert (
                        ctypes.string_at(start + offset, GUARD_BYTES)
                        == bytes([POISON]) * GUARD_BYTES
                    )

    monkeypatch.setattr(run, "allocate", allocate)
    monkeypatch.setattr(run.Run, "__init__", remember_run)
    monkeypatch.setattr(contract, "padded_zeros", padded_zeros)
    monkeypatch.setattr(graph.Graph, "shared", with_guard(graph.Graph.shared, "shared_bytes"))
    monkeypatch.setattr(graph.Graph, "local", with_guard(graph.Graph.local, "local_bytes"))
    architecture_of.cache_clear()
    yield check
    architecture_of.cache_clear()


def assert_unaffected(model, X, y, request):
    expected = model.fit(X, y).predict_proba(X)
    check = request.getfixturevalue("guarded")
    monkeypatch = request.getfixturevalue("monkeypatch")
    spread = Scaling.over
    monkeypatch.setattr(
        Scaling,
        "over",
        lambda *given: Scaling(*map(before_a_guard_page, spread(*given))),
    )
    if not sparse.issparse(X):
        X = before_a_guard_page(X)
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), expected)
    check()


@pytest.mark.parametrize("seed", range(300, 330))
def test_convolutional_networks(seed, target, dtype, request):
    layers, X, y = random_network(seed)
    X, y = np.concatenate([X, -X]).astype(["f8", "f4"][seed % 2]), np.concatenate([y, (y + 1) % 3])
    model = NetClassifier(
        [*layers, Dense(7)], batch_size=len(y) - 2, max_iter=1, precision=dtype.name, random_state=0
    )
    assert_unaffected(
        model.set_params(augment="shift", scale=True, grid_rank=X.ndim - 2), X, y, request
    )


@pytest.mark.parametrize(
    ("n_features", "hidden", "batch"),
    [(7, (1,), 1), (21, (45, 3), 200), (91, (203, 150), 150), (501, (301, 263), 23)],
)
@pytest.mark.parametrize(
    "form", [np.asarray, lambda X: np.abs(X).astype(np.uint8), sparse.csr_array]
)
def test_dense_networks(n_features, hidden, batch, form, target, dtype, request):
    X, y = blobs(3, 2 * batch + 9, n_features)
    model = MLPClassifier(
        hidden, batch_size=batch, max_iter=1, dropout=0.1, precision=dtype.name, random_state=0
    )
    assert_unaffected(model, form(X.astype(dtype)), y, request)


def test_a_stray_write_would_be_noticed(request, monkeypatch):
    reserve = graph.Graph.shared
    monkeypatch.setattr(
        graph.Graph,
        "shared",
        lambda self, n_bytes: reserve(self, n_bytes - 256 * (n_bytes == 1600)),
    )
    check = request.getfixturevalue("guarded")
    MLPClassifier(max_iter=1).fit(*blobs())
    with pytest.raises(AssertionError):
        check()


@pytest.mark.skipif(not with_bfloat16(TARGETS["avx512"]), reason="needs AVX512-BF16")
@pytest.mark.parametrize(
    ("n_features", "hidden", "batch"),
    [(21, (45, 33), 201), (91, (223, 150), 300), (501, (301, 263), 23)],
)
def test_bfloat16(n_features, hidden, batch, request):
    model = MLPClassifier(
        hidden, batch_size=batch, max_iter=1, precision="bfloat16", random_state=0
    )
    assert_unaffected(model, *blobs(3, 2 * batch + 9, n_features), request)
