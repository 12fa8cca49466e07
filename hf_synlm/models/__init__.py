"""The model families. Only their `modeling` side imports torch."""
