"""Pretrained causal and masked language models, which read raw text with their own tokenizers."""
