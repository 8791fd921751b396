"""Scores to a subset, in bounded memory."""
