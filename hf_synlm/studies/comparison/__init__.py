"""Comparing models on languages: what the studies wordorder, impossible and languages share."""
