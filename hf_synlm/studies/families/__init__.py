"""The model families as the word-order study sees them."""
