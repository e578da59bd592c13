"""Each library at its best. A contender gives `train(epochs)`, which gives `predict`.

With early stopping, everyone scores a tenth of the rows after each epoch, and never stops.
"""

import itertools

import numpy as np

MOMENTUM = 0.9


def can_train(name, workload):
    if name == "sklearn":
        return not workload.dropout and workload.activation in ("relu", "tanh", "logistic")
    return name == "brisknet" or (workload.solver != "lbfgs" and workload.form != "sparse")


def _mlp(estimator, workload, X, y, **settings):
    def train(epochs, rows=None):
        model = estimator(
            [layer.units for layer in workload.layers], workload.activation, solver=workload.solver,
            batch_size=workload.batch, max_iter=epochs, learning_rate_init=workload.rate, tol=0,
            early_stopping=workload.early_stopping, n_iter_no_change=np.inf, random_state=0,
            **settings,
        )  # fmt: skip
        return model.fit(*((X[:rows], y[:rows]) if rows else (X, y))).predict

    return train


def brisknet(workload, X, y, bfloat16=False, **settings):
    from brisknet import MLPClassifier, NetClassifier

    settings["precision"] = "bfloat16" if bfloat16 else None
    if workload.is_mlp:
        return _mlp(MLPClassifier, workload, X, y, dropout=workload.dropout, **settings)
    model = NetClassifier(
        workload.layers, batch_size=workload.batch, learning_rate="constant",
        learning_rate_init=workload.rate, random_state=0, **settings,
    )  # fmt: skip
    return lambda epochs, rows=None: (
        model.set_params(max_iter=epochs).fit(X[:rows], y[:rows]).predict
    )


def sklearn(workload, X, y, bfloat16=False):
    from sklearn.neural_network import MLPClassifier

    return _mlp(MLPClassifier, workload, X, y)


def pytorch(workload, X, y, bfloat16=False, device="cpu", compiled=False):
    """Tensors in memory, no DataLoader, channels last, and a fused optimiser."""
    import torch

    import torch_network

    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    layout = {3: torch.channels_last, 4: torch.channels_last_3d}.get(len(workload.shape))
    network = torch_network.build(workload.stack, workload.shape, workload.classes).to(device)
    network = network.to(memory_format=layout) if layout else network

    def cost(x, labels):
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            return torch.nn.functional.cross_entropy(network(x.movedim(-1, 1)), labels)

    if compiled:
        torch.compiler.reset()  # or earlier workloads count towards its limit on recompiling
        cost = torch.compile(cost, mode="reduce-overhead", dynamic=False)

    @torch.no_grad()
    def predict(x):
        logits = network.eval()(torch.as_tensor(x, device=device).movedim(-1, 1))
        return logits.argmax(1).cpu().numpy()

    def start():
        torch.manual_seed(0)
        for module in network.modules():
            getattr(module, "reset_parameters", int)()
            if isinstance(module, torch.nn.Linear) and workload.is_mlp:
                torch.nn.init.xavier_uniform_(module.weight)
            elif hasattr(module, "weight") and module.weight.ndim > 1:
                torch.nn.init.kaiming_uniform_(module.weight)
        if workload.solver == "adam":
            return torch.optim.Adam(network.parameters(), workload.rate, fused=True)
        return torch.optim.SGD(
            network.parameters(), workload.rate, MOMENTUM, nesterov=True, fused=True
        )

    def train(epochs, rows=None):
        inputs, labels = (
            torch.from_numpy(np.ascontiguousarray(each)).to(device) for each in (X, y)
        )
        optimiser = start()
        for _ in range(epochs):
            network.train()
            for batch in torch.randperm(rows or workload.training_rows, device=device).split(
                workload.batch
            ):
                optimiser.zero_grad()
                cost(inputs.index_select(0, batch), labels[batch]).backward()
                optimiser.step()
            if workload.early_stopping:
                predict(inputs[workload.training_rows :])
        predict(inputs[:1])  # which waits for a GPU to finish
        return predict

    return train


def jax(workload, X, y, bfloat16=False):
    """A whole epoch in one compiled scan, with optax."""
    import jax
    import jax.numpy as jnp
    import optax

    sizes = [*workload.shape, *(layer.units for layer in workload.layers), workload.classes]
    is_adam, kept = workload.solver == "adam", 1 - workload.dropout
    optimiser = optax.adam(workload.rate) if is_adam else optax.sgd(workload.rate, MOMENTUM, True)
    activation = getattr(jax.nn, workload.activation.replace("logistic", "sigmoid"))
    factors = jnp.bfloat16 if bfloat16 else jnp.float32
    # An array is put in place once, but converting other forms is part of a fit.
    placed = jnp.asarray(X) if workload.form == "array" else None

    def forward(parameters, x, key=None):
        for index, (weights, biases) in enumerate(parameters):
            x = activation(x) if index else x
            if index and key is not None and workload.dropout:
                x = x * jax.random.bernoulli(jax.random.fold_in(key, index), kept, x.shape) / kept
            x = (
                jnp.dot(
                    x.astype(factors), weights.astype(factors), preferred_element_type=biases.dtype
                )
                + biases
            )
        return x

    def cost(parameters, x, y, key):
        logits = forward(parameters, x, key)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    def run_epoch(carried, batches, inputs, labels, seed):
        def step(carried, batch):
            parameters, state = carried
            key = jax.random.fold_in(jax.random.key(seed), batch[0])
            loss, gradient = jax.value_and_grad(cost)(parameters, inputs[batch], labels[batch], key)
            changes, state = optimiser.update(gradient, state)
            return (optax.apply_updates(parameters, changes), state), loss

        return jax.lax.scan(step, carried, batches)

    run_epoch = jax.jit(run_epoch, donate_argnums=0)
    guess = jax.jit(lambda parameters, x: forward(parameters, x).argmax(1))

    def train(epochs, rows=None):
        random, parameters, labels = np.random.default_rng(0), [], jnp.asarray(y)
        inputs = jnp.asarray(np.asarray(X)) if placed is None else placed
        for shape in itertools.pairwise(sizes):
            weights = (random.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape))).astype(inputs.dtype)
            parameters.append(jax.device_put((weights, np.zeros(shape[1], inputs.dtype))))
        carried = (parameters, optimiser.init(parameters))
        for epoch in range(epochs):
            batches = random.permutation(workload.training_rows).astype(np.int32)
            carried, _ = run_epoch(
                carried, batches.reshape(-1, workload.batch), inputs, labels, epoch
            )
            if workload.early_stopping:
                np.asarray(guess(carried[0], inputs[workload.training_rows :]))
        parameters = jax.block_until_ready(carried)[0]
        return lambda X: np.asarray(guess(parameters, X))

    return train
