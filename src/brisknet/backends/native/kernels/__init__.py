"""Shape-generic kernels. Sizes and strides count elements.

Scratch rows and parameter vectors end in padding, so kernels move whole vectors there and ignore
the spare lanes. Users' arrays have none, and are read and written under a mask.
"""
