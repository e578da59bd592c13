# %% [markdown]
# # A convolutional network against a dense one
# A filter sees a small neighbourhood and is shared by all positions, so it needs far fewer weights,
# and what it learns in one place holds in the others.

# %%
import digits
import matplotlib.pyplot as plt
import numpy as np

from brisknet import NetClassifier, plot
from brisknet.layers import Conv2D, Dense, MaxPool

X, y, X_test, y_test = digits.load()
dense = [Dense(256), Dense(128)]
convolutional = [
    Conv2D(16, 3, padding="same"),
    MaxPool(2),
    Conv2D(32, 3, padding="same"),
    MaxPool(2),
]

for layers in (dense, convolutional):
    model = NetClassifier(layers, max_iter=10, random_state=0).fit(X, y)
    moved = model.score(np.roll(X_test, 1, axis=2), y_test)
    print(
        f"{model.summary()}\n"
        f"Accuracy {model.score(X_test, y_test):.1%}; one pixel over, {moved:.1%}\n"
    )

# %% [markdown]
# Look inside: the filters, what each layer makes of one digit, and what is still wrong.

# %%
plot.network(model)
plot.filters(model)
plot.activations(model, X_test[0])
plot.mistakes(model, X_test, y_test)
plt.show()
