"""How common each word order is, and whether a model finds the common orders easy.

`sources` reads the frequencies into `votes.Votes`, and `perplexities` reads a model's results.
`assessment.Assessment` brings the two together, with the scores of `scores` and the tests of
`significance`.
"""
