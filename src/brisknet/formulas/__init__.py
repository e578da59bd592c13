"""The mathematics, written once: NumPy evaluates these functions and the kernel builder traces them."""
