"""Quick GD for `Linear(1)` on a training set that is small, or has few samples."""
