# %% [markdown]
# # Backpropagation by hand
# One hidden layer with ReLU, and softmax on top. `Network` stores each W as (inputs, outputs), so
# Z = Q W + b.

# %%
import numpy as np
from scipy.special import logsumexp, softmax

from brisknet import Network, datasets
from brisknet.layers import Dense

X, y = datasets.make_rings()
net = Network([Dense(16)], input_shape=2, n_outputs=2, random_state=0)
(W1, W2), (b1, b2), n = net.weights, net.biases, len(X)

# %% Forward, to the cost.
Z1 = X @ W1 + b1
Q1 = np.maximum(Z1, 0)
Z2 = Q1 @ W2 + b2
cost = np.mean(logsumexp(Z2, axis=1) - Z2[range(n), y])

# %% Backward, to the gradient, laid out like theta.
dZ2 = softmax(Z2, axis=1) - np.eye(2)[y]
dZ1 = (dZ2 @ W2.T) * (Z1 > 0)
parts = (X.T @ dZ1 / n, dZ1.mean(axis=0), Q1.T @ dZ2 / n, dZ2.mean(axis=0))
gradient = np.concatenate([part.ravel() for part in parts])

library_cost, library_gradient = net.loss_and_gradient(X, y)
np.testing.assert_allclose(cost, library_cost)
np.testing.assert_allclose(gradient, library_gradient, atol=1e-12)
print(f"Both agree. Against finite differences, the error is {net.check_gradient(X, y):.0e}.")

# %% Stochastic gradient descent is a loop on theta.
random = np.random.default_rng(0)
for epoch in range(101):
    for batch in np.split(random.permutation(n), 10):
        _, gradient = net.loss_and_gradient(X[batch], y[batch])
        net.theta -= 0.1 * gradient
    if epoch % 25 == 0:
        cost, _ = net.loss_and_gradient(X, y)
        accuracy = np.mean(net.forward(X).argmax(axis=1) == y)
        print(f"Epoch {epoch}: cost {cost:.3f}, accuracy {accuracy:.0%}")
