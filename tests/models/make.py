"""Write one small model of each estimator in the current format, with what it predicts.

Run it once for each new format version. Never write over the files of an earlier one.
"""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import brisknet
from brisknet import layers
from brisknet.estimators import table_recipe
from brisknet.io.model_file import FORMAT_VERSION

HERE = Path(__file__).parent
STACK = [
    layers.Conv1D(2, 3, padding="same"),
    layers.Residual([layers.BatchNorm(), layers.Activation("tanh")]),
    layers.MaxPool(2),
    layers.AvgPool(1),
    layers.Dropout(0.1),
    layers.GlobalAvgPool(),
    layers.Dense(4),
]


def main():
    folder = HERE / f"version-{FORMAT_VERSION}"
    folder.mkdir()
    table = pd.read_csv(HERE / "inputs.csv")
    X = table.filter(like="x").to_numpy()
    numbers, labels = 100 * X[:, 0], np.array(["a", "b", "c"])[np.arange(len(X)) % 3]
    settings = {"max_iter": 3, "random_state": 0}
    for model, inputs, y in (
        (brisknet.MLPClassifier(4, dropout=0.1, **settings), X, labels),
        (brisknet.MLPRegressor("huber", 4, solver="sgd", **settings), X, numbers),
        (brisknet.NetClassifier(STACK, **settings), X, labels),
        (brisknet.NetRegressor([layers.Conv2D(2, 2)], input_shape=(2, 2), **settings), X, numbers),
        (brisknet.TabularClassifier(n_members=2, random_state=0), table, labels),
        (brisknet.TabularRegressor(n_members=2, random_state=0), table, numbers),
    ):
        with mock.patch.object(table_recipe, "HIDDEN_WIDTHS", (4,)):
            model.fit(inputs, y, callback=lambda model: model.n_iter_ == 8)
        path = folder / f"{type(model).__name__}.brisk"
        model.save(path)
        predict = getattr(model, "predict_proba", model.predict)
        np.savetxt(path.with_suffix(".txt"), predict(inputs), fmt="%.7g")


if __name__ == "__main__":
    main()
