"""A narrow Transformer's attention and feed-forward sublayers on one CPU thread."""
