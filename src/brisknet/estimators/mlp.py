"""scikit-learn's multilayer perceptrons, by changing the import."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from brisknet.estimators import parameters
from brisknet.estimators.perceptron import Perceptron
from brisknet.estimators.tasks import Classifier, Regressor

_SHARED_PARAMETERS = """\
hidden_layer_sizes : sequence of int, default=(100,)
        The width of each hidden layer.
    activation : {"relu", "identity", "logistic", "tanh", "leaky_relu", "gelu", "silu"}
    solver : {"adam", "sgd", "lbfgs"}
    alpha : float, default=0.0001
        The L2 penalty on the weights, which is divided by the batch's size.
    batch_size : int or "auto"
        "auto" is 200, or all the rows if there are fewer.
    learning_rate : {"constant", "invscaling", "adaptive"}
        SGD's schedule: divide by (rows seen + 1) ** power_t, or by 5 whenever progress stalls.
    learning_rate_init, power_t, momentum, nesterovs_momentum, beta_1, beta_2, epsilon
        The optimisers' constants, as in scikit-learn.
    max_iter : int, default=200
        The most epochs, or L-BFGS iterations.
    max_fun : int, default=15000
        The most evaluations of the loss by L-BFGS.
    tol, n_iter_no_change
        Stop after more than `n_iter_no_change` epochs without a gain of `tol`.
    early_stopping, validation_fraction
        Judge gains on held-out rows, and keep the best epoch. L-BFGS ignores them.
    shuffle, random_state, verbose, warm_start
        As in scikit-learn. A seed gives the same initial weights and batches as there.
    dropout : float or sequence of float, default=0.0
        The share of hidden units dropped at each step: one rate, or one per hidden layer.
    scale : "auto" or bool, default="auto"
        Train on rescaled data (with "auto", only if it is badly scaled). `coefs_` and
        `intercepts_` still describe the raw data.
    scoring : str or callable, optional
        A scikit-learn scorer for the validation rows.
    n_threads : int, optional
        The most threads. None follows CPU affinity, cgroup quota and OMP_NUM_THREADS.
    precision : {None, "float64", "float32", "bfloat16"}
        None is float32 for float32 input, and otherwise float64. "bfloat16" rounds the factors
        of the products in training, and is float32 in all else.
    backend : {"auto", "native", "numpy", "torch"}
    device : str, default="cpu"
        Such as "cuda", which needs PyTorch. Where it is absent, prediction uses the CPU.
    checkpoint : path, optional
        A folder in which `fit` saves its progress, and from which the same call resumes.
    comm : mpi4py communicator, optional
        Its ranks train one model together, each passing its own shard of the rows.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Editing them, or assigning to them, takes effect.
    history_ : dict of list
        By epoch: loss, learning_rate, seconds, and with validation val_loss and val_score.
    network_ : brisknet.Network
    loss_, loss_curve_, best_loss_, validation_scores_, best_validation_score_
        As in scikit-learn.
    n_iter_, t_, n_layers_, n_outputs_, out_activation_, n_features_in_, feature_names_in_
        As in scikit-learn.
"""


@dataclass(eq=False, repr=False)
class MLPClassifier(Classifier, Perceptron):
    __doc__ = f"""A multilayer perceptron for binary, multiclass and multilabel data.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        A weight for each class's rows.
    {_SHARED_PARAMETERS}"""

    _ALLOWED: ClassVar = Perceptron._ALLOWED | parameters.CLASSIFYING

    hidden_layer_sizes: Sequence[int] | int = (100,)
    activation: str = "relu"
    _: KW_ONLY
    class_weight: dict[Any, float] | str | None = None


@dataclass(eq=False, repr=False)
class MLPRegressor(Regressor, Perceptron):
    __doc__ = f"""A multilayer perceptron for one or several numeric targets.

    Parameters
    ----------
    loss : {{"squared_error", "poisson", "absolute_error", "huber", "quantile"}}
    huber_delta : float, default=1.0
        The error, in y's units, at which the Huber loss turns from square to linear.
    quantile : float, default=0.5
        The quantile that `loss="quantile"` predicts.
    {_SHARED_PARAMETERS}"""

    _ALLOWED: ClassVar = Perceptron._ALLOWED | parameters.REGRESSING

    loss: str = "squared_error"
    hidden_layer_sizes: Sequence[int] | int = (100,)
    activation: str = "relu"
    _: KW_ONLY
    huber_delta: float = 1.0
    quantile: float = 0.5
