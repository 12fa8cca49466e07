"""Interpolated modified Kneser-Ney n-grams."""

# The `model_type` in the config of a saved n-gram model.
MODEL_TYPE = "synlm_ngram"
