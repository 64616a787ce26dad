"""Statements about many runs, with their uncertainty."""
