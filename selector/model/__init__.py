"""From a target and a sample of the pool to a model, with warnings about the two."""
