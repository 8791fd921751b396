"""The one loop over a pool, what runs it, and what it gives."""
