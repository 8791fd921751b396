"""Tokens, n-gram tables and language models."""
