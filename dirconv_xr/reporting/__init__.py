"""A summarised study in words and tables, and as one page."""
