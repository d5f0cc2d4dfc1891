"""The encoder, its heads and its tokenizer."""
