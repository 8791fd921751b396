"""The Python face. Users import these names from `selector`."""
