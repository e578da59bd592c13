# %% [markdown]
# # The rings
# Logistic regression draws a straight line, and no straight line separates a disc from a ring.
# One hidden layer does, and a second makes the boundary rounder.

# %%
import matplotlib.pyplot as plt
from sklearn.linear_model import LogisticRegression

from brisknet import MLPClassifier, datasets, plot

X, y = datasets.make_rings()
models = {
    "Logistic regression": LogisticRegression(),
    "One hidden layer": MLPClassifier(random_state=42, max_iter=1000),
    "Two hidden layers": MLPClassifier([100, 100], random_state=42, max_iter=1000),
}

# %%
figure, axes = plt.subplots(1, 3, figsize=(12, 4.2), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    model.fit(X, y)
    plot.decision_boundary(model, X, y, ax=ax).set_title(f"{name}: {model.score(X, y):.0%}")

# %% [markdown]
# The probabilities show where the network is unsure: in the gap, where it has seen no points.

# %%
plot.decision_boundary(model, X, y, response="probabilities")
plt.show()
