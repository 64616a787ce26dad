"""A compiled solver for flows: explicit, until one turns stiff."""
