"""Figures, summaries and the report, from reduced data."""
