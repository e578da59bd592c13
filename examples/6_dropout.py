# %% [markdown]
# # Dropout against overfitting
# A large network memorises a few hundred digits, wrong labels included. Bagging averages that away
# over several networks. Dropout does much the same with one: each step trains a thinned network,
# and all of those share their weights.

# %%
import digits
import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import log_loss

from brisknet import NetClassifier, plot
from brisknet.layers import Dense, Dropout

X, y, X_test, y_test = digits.load()
X, X_test = X[:500].reshape(500, -1), X_test.reshape(len(X_test), -1)
random = np.random.default_rng(0)
y = np.where(random.random(500) < 0.2, random.integers(10, size=500), y[:500])


def network(rate):
    layers = [Dense(256), Dropout(rate), Dense(256), Dropout(rate)]
    return NetClassifier(layers, max_iter=60, random_state=0)


# %%
models = {
    "No dropout": network(0).fit(X, y, X_val=X_test, y_val=y_test),
    "Dropout 0.7": network(0.7).fit(X, y, X_val=X_test, y_val=y_test),
    "Ten bagged networks": BaggingClassifier(network(0), n_estimators=10, random_state=0).fit(X, y),
}
for name, model in models.items():
    loss = log_loss(y_test, model.predict_proba(X_test))
    print(f"{name}: accuracy {model.score(X_test, y_test):.1%}, log loss {loss:.2f}")

# %%
figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, name in zip(axes, models, strict=False):
    plot.history(models[name], ax=ax).set_title(name)
plt.show()
