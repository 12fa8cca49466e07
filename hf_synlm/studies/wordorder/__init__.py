"""The word-order study."""
