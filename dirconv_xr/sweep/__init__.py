"""From a grid of parameters to a lazy Dataset: the schema, the blocks and the store."""
