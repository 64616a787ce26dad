"""The numerics: forces, flows and descents on NumPy arrays, in the target's frame."""
