"""Interpolated modified Kneser-Ney n-grams."""
