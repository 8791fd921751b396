"""A pool's vectors on disk: how they are made, stored and searched."""
