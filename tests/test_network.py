"""`Network` against the definitions, written out by hand."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

from brisknet import Network
from brisknet.backends.array.operations import ArrayOperations
from brisknet.formulas.activations import HIDDEN_ACTIVATIONS
from brisknet.layers import Dense, Dropout
from helpers import assert_close, blobs


@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_cost_and_gradient_follow_the_textbook(loss, backend, rng):
    X, labels = rng.normal(size=(7, 4)), rng.integers(3, size=7)
    Y = np.eye(3)[labels]
    net = Network([Dense(5)], 4, 3, loss, random_state=0, backend=backend)
    (W1, W2), (b1, b2) = net.weights, net.biases
    Z1 = X @ W1 + b1
    Q = np.maximum(Z1, 0)
    Z = Q @ W2 + b2
    if loss == "log_loss":
        cost, dZ = np.mean(special.logsumexp(Z, 1) - Z[range(7), labels]), special.softmax(Z, 1) - Y
    else:
        cost, dZ = ((Y - Z) ** 2).sum() / 7, -2 * (Y - Z)
    dZ1 = dZ @ W2.T * (Z1 > 0)
    gradient = np.concatenate([(X.T @ dZ1).ravel(), dZ1.sum(0), (Q.T @ dZ).ravel(), dZ.sum(0)]) / 7

    assert_close(net.forward(X), Z)
    assert_close(net.activations(X)[0], Q)
    assert_close(net.activations(X, pre=True)[0], Z1)
    for y in [Y, labels] if loss == "log_loss" else [Y]:
        found_cost, found_gradient = net.loss_and_gradient(X, y)
        assert_close(found_cost, cost)
        assert_close(found_gradient, gradient)


@pytest.mark.parametrize("activation", [*HIDDEN_ACTIVATIONS, "sigmoid"])
def test_gradients_match_finite_differences(activation, backend, rng):
    layers = [Dense(6, activation), Dropout(0.3), Dense(4, activation)]
    net = Network(layers, (2, 3), 2, "squared_error", "logistic", random_state=0, backend=backend)
    assert net.check_gradient(rng.normal(size=(9, 2, 3)), rng.random((9, 2)), training=True) < 1e-5


def test_a_wrong_gradient_would_be_noticed(monkeypatch, rng):
    monkeypatch.setattr(ArrayOperations, "activation_gradient", lambda self, h, kept, dq: dq)
    net = Network([Dense(6, "tanh")], 3, 2, random_state=0, backend="numpy")
    assert net.check_gradient(rng.normal(size=(9, 3)), rng.integers(2, size=9)) > 0.1


def test_plain_gradient_descent_on_theta_learns():
    X, y = blobs()
    net = Network([Dense(16)], 8, 3, random_state=0)
    for _ in range(200):
        net.theta -= 0.1 * net.loss_and_gradient(X, y)[1]
    assert np.mean(net.forward(X).argmax(1) == y) > 0.95


def test_weights_and_biases_are_views_of_theta_even_after_pickling():
    net = pickle.loads(
        pickle.dumps(Network([Dense(3)], 2, 1, "squared_error", precision="float32"))
    )
    net.theta = np.arange(13)
    assert net.weights[0].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert net.biases[0].tolist() == [6, 7, 8]
    net.weights[1] = 0
    net.biases[1][0] = 5
    assert net.forward([[1, 2]]).tolist() == [[5]]
    assert "Total 13" in " ".join(net.summary().split())


def test_relu_units_start_active_and_others_at_zero():
    net = Network([Dense(200), Dense(200, "tanh")], 300, 2, random_state=0)
    assert (net.biases[0] > 0).all()
    assert not net.biases[1].any()
    assert net.weights[0].std() == pytest.approx(np.sqrt(2 / 300), rel=0.02)
    assert net.weights[1].std() == pytest.approx(np.sqrt(1 / 200), rel=0.02)


def dropout_masks(net, width, n_calls):
    """With x = 1, W = 0 and y = 1/2, the weights' gradient is minus the dropped-out input."""
    net.theta[:] = 0
    return np.array(
        [-net.loss_and_gradient(np.ones((1, width)), [0.5], True)[1][:-1] for _ in range(n_calls)]
    )


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_has_its_rate_keeps_the_mean_and_is_independent(rate, backend):
    net = Network([Dropout(rate)], 500, 1, "squared_error", random_state=0, backend=backend)
    masks = dropout_masks(net, 500, 200)
    np.testing.assert_allclose(np.unique(masks), [0, 1 / (1 - rate)])
    assert stats.binomtest(int((masks == 0).sum()), masks.size, rate).pvalue > 1e-3
    for one, other in (
        (masks[1:], masks[:-1]),
        (masks[:, 1:], masks[:, :-1]),
        (masks[:, 16:], masks[:, :-16]),
    ):
        assert stats.pearsonr(one.ravel(), other.ravel()).pvalue > 1e-3


def test_dropout_differs_between_layers_and_rows_and_is_off_in_prediction(backend):
    net = Network(
        [Dropout(0.5), Dropout(0.5)], 4000, 1, "squared_error", random_state=0, backend=backend
    )
    assert np.mean(dropout_masks(net, 4000, 1) > 0) == pytest.approx(0.25, abs=0.02)
    means = -net.loss_and_gradient(np.ones((400, 4000)), np.full(400, 0.5), True)[1][:-1]
    assert means.std() == pytest.approx(np.sqrt(3 / 400), rel=0.05)
    assert (net.activations(np.ones((2, 4000)))[1] == 1).all()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda net: net.forward(np.zeros((2, 5))), r"rows of shape \(5,\)"),
        (lambda net: net.forward([[np.nan, 0]]), "NaN"),
        (lambda net: net.loss_and_gradient(np.zeros((2, 2)), [0, 3]), "from 0 to 2"),
        (lambda net: net.loss_and_gradient(np.zeros((2, 2)), [0, 0.5]), "fractions"),
        (lambda net: net.loss_and_gradient(np.zeros((2, 2)), [0, 1, 1]), "y has 3"),
        (lambda net: net.loss_and_gradient(np.zeros((2, 2)), np.eye(2)), "2 values per row"),
        (lambda net: net.loss_and_gradient(np.zeros((2, 2)), np.ones((2, 3))), "add up to 1"),
        (lambda net: setattr(net, "theta", [1.0]), "shape"),
        (lambda net: Network([32], 2, 2), "layers must be"),
        (lambda net: Network([], 2, 2, "hinge"), "loss must be"),
        (lambda net: Network([], (2, 0), 2), "input_shape"),
        (lambda net: Dense(0), "units"),
        (lambda net: Dense(3, "swish"), "activation"),
        (lambda net: Dense(3, "softmax"), "added for you"),
        (lambda net: Dropout(1), "rate"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(ValueError, match=message):
        action(Network([Dense(3)], 2, 3))
