"""The fast engine for linear networks on spherical inputs, whose state is a norm and an angle.

Notation, as in docs/mathematics.md: v is the target, and w the predictor, with the norm r and the
angle θ to v. The gap is 1 - cos θ, and u = artanh cos θ. "Along" and "across" are w's components
parallel and orthogonal to v; w⊥ is the latter. A network of depth N has w = a^(N-1)·b, with the
inner layer b, the outer layers' common scale a, and the gain a^(N-1). The force is the negative
gradient -∇L(w).
"""
