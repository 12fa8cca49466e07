"""Perplexity, surprisal, few-shot prompts and parse quality."""
