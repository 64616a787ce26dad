"""The engine that steps a network's real layers, and so can follow any setting."""
