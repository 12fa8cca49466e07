"""Causal and masked language models from the Hub, which read raw text with their own tokenizers."""
