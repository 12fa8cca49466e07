"""What models read: corpora and their folds, text that a user typed, tokenizers, and datasets."""
