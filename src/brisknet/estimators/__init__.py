"""scikit-learn's contract: checking input, encoding labels, and the fitted attributes."""
