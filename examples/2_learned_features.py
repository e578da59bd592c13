# %% [markdown]
# # Learned features
# A network is a linear model, f(x) = W phi(x) + b, on features phi(x) that it learns as well.
# `transform` gives phi(x), the last hidden layer's output.

# %%
import matplotlib.pyplot as plt
from sklearn.linear_model import LogisticRegression

from brisknet import MLPClassifier, datasets, plot

X, y = datasets.make_rings()
model = MLPClassifier([16], learning_rate_init=0.01, max_iter=1000, random_state=0).fit(X, y)
print(model.summary())

# %% [markdown]
# The same linear model fails on the points and succeeds on their features, where a straight line
# is enough.

# %%
for name, inputs in (("points", X), ("features", model.transform(X))):
    print(
        f"Logistic regression on the {name}:",
        f"{LogisticRegression().fit(inputs, y).score(inputs, y):.0%}",
    )

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
plot.decision_boundary(model, X, y, ax=left)
plot.features(model, X, y, ax=right)
plt.show()
