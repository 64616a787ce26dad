"""The distribution of SGD's runs over seeds, computed by a moment closure instead of simulated."""
