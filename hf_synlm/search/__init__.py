"""Beam search over the derivations of a syntactic model, and sums over given trees."""
