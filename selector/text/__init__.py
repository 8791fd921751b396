"""Tokens, features, n-gram tables and language models."""
