"""Folds, tokenizers, minimal pairs and the Datasets builders."""
