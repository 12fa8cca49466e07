"""Models that see the last k symbols and insert their own memory tokens."""
