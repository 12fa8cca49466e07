"""Applying models to users' text: surprisal tables, parses and suites. And measures of a corpus or a grammar."""
