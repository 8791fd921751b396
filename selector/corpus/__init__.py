"""A corpus as batches of records, and samples of it."""
