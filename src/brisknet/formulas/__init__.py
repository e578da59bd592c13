"""The mathematics, written once: NumPy evaluates it, and the kernel builder traces it."""
