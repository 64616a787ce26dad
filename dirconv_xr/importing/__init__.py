"""Runs from other people's code, as weights or as tables."""
