"""Text to vectors: pretrained word vectors, and transformers, which need the [embed] extra when they run."""
