"""What is particular to the PyTorch back end. The back ends' shared tests run on it as well."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import brisknet
from brisknet import MLPClassifier, NetClassifier, TabularRegressor
from brisknet.layers import AvgPool, BatchNorm, Conv2D, Dense, Dropout, MaxPool
from conftest import on_torch
from helpers import assert_close, blobs, shop

torch = pytest.importorskip("torch")
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_leaves, tree_map  # noqa: E402

from brisknet.backends.device import graphs, stepper  # noqa: E402

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
# A recording can hold neither values read by the host nor shapes that follow from values.
NEEDS_THE_HOST = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "is_nonzero")


def images(**settings):
    random = np.random.default_rng(0)
    X, y = random.integers(256, size=(70, 14, 15, 2), dtype=np.uint8), random.integers(3, size=70)
    layers = [
        Conv2D(4, 2, padding="same"),
        BatchNorm(),
        MaxPool(2),
        AvgPool(2, 1),
        Dropout(0.2),
        Dense(9),
    ]
    model = NetClassifier(
        layers, max_iter=3, batch_size=16, augment=["shift", "flip"], label_smoothing=0.1,
        solver="sgd", weight_decay=0.1, precision="float64", random_state=0, **settings,
    )  # fmt: skip
    return model.fit(X, y, random.random(70)).predict_proba(X)


def table(**settings):
    X, y = shop(300)
    model = TabularRegressor(n_members=1, precision="float64", random_state=0, **settings)
    return model.fit(X, y, callback=lambda model: model.n_iter_ == 3).predict(X)


class Recording(TorchDispatchMode):
    """Keeps operators with their arguments as they were, which is all that a CUDA graph does."""

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operator, types, arguments=(), named=None):
        assert not any(name in str(operator) for name in NEEDS_THE_HOST), operator
        named = named or {}
        if operator._schema.is_mutable:
            target = named.get("out", arguments[0])
            self.overwritten.append((target, target.clone()))
        result = operator(*arguments, **named)
        self.calls.append((operator, arguments, named, result))
        return result

    def undo(self):
        for target, before in reversed(self.overwritten):
            target.copy_(before)

    def replay(self):
        fresh = {}
        for operator, arguments, named, recorded in self.calls:
            arguments, named = tree_map(lambda x: fresh.get(id(x), x), (arguments, named))
            results = tree_leaves(operator(*arguments, **named))
            pairs = {
                id(old): new
                for old, new in zip(tree_leaves(recorded), results, strict=True)
                if old is not None
            }
            fresh.update(pairs)


@pytest.mark.parametrize("fit", [images, table])
def test_a_recorded_step_can_be_replayed_and_never_needs_the_host(fit, monkeypatch):
    recordings = []

    def run_and_record(step, device):
        with Recording() as warming_up:
            step()
        warming_up.undo()
        with monkeypatch.context() as patch, Recording() as recording:
            patch.delattr(torch, "from_numpy")
            step()
        recordings.append(recording)
        return recording.replay

    monkeypatch.setattr(graphs, "run_and_record", run_and_record)
    assert_close(fit(backend="torch"), fit(backend="numpy"))
    assert 1 <= len(recordings) <= 2


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
@pytest.mark.parametrize("fit", [images, table])
def test_steps_on_a_gpu_are_graphs_and_never_wait_for_it(fit, monkeypatch):
    settings, replays, replay = on_torch("cuda"), [], torch.cuda.CUDAGraph.replay

    def watched(graph):
        try:
            torch.cuda.set_sync_debug_mode("error")
            replays.append(replay(graph))
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", watched)
    np.testing.assert_allclose(fit(**settings), fit(backend="numpy"), rtol=1e-8)
    assert len(replays) > 8


@pytest.mark.parametrize("device", DEVICES)
def test_data_too_large_for_the_device_gives_the_same_model(device, monkeypatch):
    settings = on_torch(device)
    expected = images(**settings)
    monkeypatch.setattr(stepper, "fits_on", lambda device, arrays: False)
    monkeypatch.delattr(graphs, "run_and_record")
    assert_close(images(**settings), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_learns_as_float32_does(device):
    X, y = blobs(n_rows=600)
    exact, rounded = (
        MLPClassifier(max_iter=20, precision=name, random_state=0, **on_torch(device)).fit(X, y)
        for name in ("float32", "bfloat16")
    )
    assert rounded.loss_curve_ != exact.loss_curve_
    np.testing.assert_allclose(rounded.loss_curve_, exact.loss_curve_, rtol=0.02)


@pytest.mark.parametrize("device", DEVICES)
def test_a_model_from_a_device_predicts_without_pytorch(device, tmp_path):
    X, y = blobs()
    model = MLPClassifier(max_iter=3, **on_torch(device)).fit(X, y)
    np.savez(tmp_path / "data", X=X, expected=model.predict_proba(X))
    model.set_params(device="cuda").save(tmp_path / "model.brisk")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(model))
    program = """
import pickle, sys, numpy as np, brisknet
class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'")
sys.meta_path.insert(0, NoTorch())
data = np.load("data.npz")
for model in (brisknet.load("model.brisk"), pickle.load(open("model.pickle", "rb"))):
    np.testing.assert_allclose(model.predict_proba(data["X"]), data["expected"])
try:
    model.fit(data["X"], model.predict(data["X"]))
except ValueError as error:
    print(error)
"""
    found = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    assert "it needs PyTorch" in found.stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "cuda:99"}, r"device='cuda:99' .* finds \d+ cuda device"),
        ({"device": "abacus"}, "no such device"),
        ({"device": "cuda", "backend": "native"}, "only on the CPU"),
    ],
)
def test_a_device_that_is_absent_is_refused(settings, message):
    for model in (MLPClassifier(**settings), brisknet.TabularClassifier(**settings)):
        with pytest.raises(ValueError, match=message):
            model.fit(*blobs())
    with pytest.raises(ValueError, match=message):
        brisknet.Network([], 2, 2, **settings)
