"""Everything that numba compiles: float64 passes written so that they vectorise."""
