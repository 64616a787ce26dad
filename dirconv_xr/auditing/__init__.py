"""A computed verdict on each statement of the paper."""
