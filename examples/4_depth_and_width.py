# %% [markdown]
# # Depth and width
# How do the number and the width of the hidden layers change the result on handwritten digits?
# Depth 0 is logistic regression. Differences within the spread over seeds mean little.

# %%
import digits
import matplotlib.pyplot as plt

from brisknet import NetClassifier, plot, sweep

X, y, _, _ = digits.load()
model = NetClassifier(max_iter=15, random_state=0)
results = sweep(model, X, y, depths=[0, 1, 2, 3], widths=[16, 64, 256])
print(results)

# %%
plot.sweep(results)
plt.show()
