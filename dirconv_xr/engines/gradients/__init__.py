"""Exact gradients and losses: by quadrature, or over given points."""
