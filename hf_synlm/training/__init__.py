"""Fitting one model, and many at once."""
