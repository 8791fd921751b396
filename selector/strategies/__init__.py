"""The ways to spend a budget."""
