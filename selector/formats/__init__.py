"""One file per way to store records."""
