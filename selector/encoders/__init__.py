"""Text to vectors, and the transformers that do it. Everything here needs the [embed] extra when it runs."""
