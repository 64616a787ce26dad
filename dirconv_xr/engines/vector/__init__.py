"""Runs that carry whole weight vectors, in the target's frame."""
