"""Frozen, validated values and their sweeps, priors, JSON and random streams."""
