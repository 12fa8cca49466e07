"""A PCFG with switches: reading, checking, the built-in grammars and prefix probabilities."""
