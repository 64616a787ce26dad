"""The Dataset of runs: its names, its measurements, and its coordinates both ways."""
