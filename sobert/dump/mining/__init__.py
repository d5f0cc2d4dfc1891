"""Task data mined from a dump, in the form that fine-tuning reads."""
