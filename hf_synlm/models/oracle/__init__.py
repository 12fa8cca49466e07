"""The true grammar as a model."""
