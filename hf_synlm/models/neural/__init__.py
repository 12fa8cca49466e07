"""The scoring and the training that all neural models share."""
