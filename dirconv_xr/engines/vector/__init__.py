"""The fast engine for two neurons, and for linear networks on inputs that are not spherical.

It follows whole weight vectors, in axes whose first is the target. The notation is that of `polar`:
w = a^(N-1)·b, and the force is the negative gradient -∇L(w).
"""
