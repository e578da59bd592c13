"""The handwritten digits that several examples use."""

import os

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import brisknet


def load():
    """X, y, X_test, y_test: MNIST if BRISKNET_MNIST is set, else scikit-learn's 8 x 8 digits.

    Set it to a folder of the four IDX files, or to "openml" to download them.
    """
    source = os.environ.get("BRISKNET_MNIST")
    if source:
        return brisknet.datasets.load_mnist(None if source == "openml" else source)
    data = load_digits()
    X, X_test, y, y_test = train_test_split(data.images * 15, data.target, random_state=0)
    return X, y, X_test, y_test
