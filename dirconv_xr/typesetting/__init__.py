"""Results as text and LaTeX tables."""
