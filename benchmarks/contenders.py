"""Each library at its best, with Adam. A contender gives `train(epochs)`, which gives `predict`."""

import itertools
import warnings

import numpy as np

from workloads import RATE


def _mlp(estimator, workload, X, y):
    def train(epochs, rows=None):
        model = estimator(
            [layer.units for layer in workload.layers], batch_size=workload.batch, max_iter=epochs,
            learning_rate_init=RATE, n_iter_no_change=np.inf, random_state=0,
        )  # fmt: skip
        with warnings.catch_warnings(action="ignore"):
            return model.fit(X[:rows], y[:rows]).predict

    return train


def brisknet(workload, X, y):
    from brisknet import MLPClassifier, NetClassifier

    if workload.is_mlp:
        return _mlp(MLPClassifier, workload, X, y)
    model = NetClassifier(
        workload.layers, batch_size=workload.batch, learning_rate="constant",
        learning_rate_init=RATE, random_state=0,
    )  # fmt: skip
    return lambda epochs, rows=None: (
        model.set_params(max_iter=epochs).fit(X[:rows], y[:rows]).predict
    )


def sklearn(workload, X, y):
    from sklearn.neural_network import MLPClassifier

    return _mlp(MLPClassifier, workload, X, y)


def pytorch(workload, X, y):
    """Tensors in memory, no DataLoader, channels last, and fused Adam."""
    import torch

    import torch_network

    torch.set_flush_denormal(True)
    inputs, labels = torch.from_numpy(X), torch.from_numpy(y)
    layout = {3: torch.channels_last, 4: torch.channels_last_3d}.get(len(workload.shape))

    def train(epochs, rows=None):
        torch.manual_seed(0)
        network = torch_network.build(workload.layers, workload.shape, workload.classes)
        for module in network.modules():
            if isinstance(module, torch.nn.Linear) and workload.is_mlp:
                torch.nn.init.xavier_uniform_(module.weight)
            elif getattr(module, "weight", labels).ndim > 1:
                torch.nn.init.kaiming_uniform_(module.weight)
        network = network.to(memory_format=layout) if layout else network
        optimiser = torch.optim.Adam(network.parameters(), RATE, fused=True)
        for _ in range(epochs):
            for batch in torch.randperm(rows or len(X)).split(workload.batch):
                optimiser.zero_grad()
                logits = network(inputs.index_select(0, batch).movedim(-1, 1))
                torch.nn.functional.cross_entropy(logits, labels[batch]).backward()
                optimiser.step()
        network.eval().requires_grad_(False)
        return lambda X: network(torch.from_numpy(X).movedim(-1, 1)).argmax(1).numpy()

    return train


def jax(workload, X, y):
    """A whole epoch in one compiled scan, with optax."""
    import jax
    import optax

    sizes = [*workload.shape, *(layer.units for layer in workload.layers), workload.classes]
    optimiser = optax.adam(RATE)
    inputs, labels = jax.numpy.asarray(X), jax.numpy.asarray(y)

    def forward(parameters, x):
        for weights, biases in parameters[:-1]:
            x = jax.nn.relu(x @ weights + biases)
        return x @ parameters[-1][0] + parameters[-1][1]

    def cost(parameters, x, y):
        return optax.softmax_cross_entropy_with_integer_labels(forward(parameters, x), y).mean()

    def run_epoch(carried, batches, inputs, labels):
        def step(carried, batch):
            parameters, state = carried
            loss, gradient = jax.value_and_grad(cost)(parameters, inputs[batch], labels[batch])
            changes, state = optimiser.update(gradient, state)
            return (optax.apply_updates(parameters, changes), state), loss

        return jax.lax.scan(step, carried, batches)

    run_epoch = jax.jit(run_epoch, donate_argnums=0)

    def train(epochs, rows=None):
        random, parameters = np.random.default_rng(0), []
        for shape in itertools.pairwise(sizes):
            weights = (random.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape))).astype(X.dtype)
            parameters.append(jax.device_put((weights, np.zeros(shape[1], X.dtype))))
        carried = (parameters, optimiser.init(parameters))
        for _ in range(epochs):
            batches = random.permutation(len(X)).astype(np.int32).reshape(-1, workload.batch)
            carried, _ = run_epoch(carried, batches, inputs, labels)
        parameters = jax.block_until_ready(carried)[0]
        return lambda X: np.asarray(forward(parameters, X)).argmax(1)

    return train
