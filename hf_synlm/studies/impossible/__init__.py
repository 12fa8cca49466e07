"""Run the impossible-language study on a text, and print each language beside its control.

Every model learns the text as it is, and shuffled, reversed or otherwise perturbed.

>>> impossible("text.txt", out="results", languages=["shuffle", "local-3"])["differences"]
"""
