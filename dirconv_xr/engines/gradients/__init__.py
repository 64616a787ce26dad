"""Exact losses and gradients: of the population by quadrature, or of a given set of points.

The notation is that of docs/mathematics.md. The force is the negative gradient -∇L, and a field is
an object that computes it. The inputs' first coordinate x1 is along the target v, and ρ is the
length of their first two. A ring is the circle of one ρ. A rule is a quadrature rule: nodes, and
their weights, which are called masses since the weights are the network's. A panel is one interval
of a composite Gauss-Legendre rule.
"""
