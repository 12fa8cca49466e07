"""Comparing models on languages: what the word-order and impossible-language studies share."""
