"""From a grid of parameters to a lazy Dataset: blocks, the store and clusters."""
