"""Applying models to a user's text, and measuring a corpus or a grammar.

`surprisal` and `surprisal_table` score stimuli, `parsing` finds their trees, `suites` runs test
suites, and `contrasts` tests planned differences between conditions.
"""
