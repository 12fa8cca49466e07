"""Test whether models learn a real text more easily than impossible versions of it.

Every model learns the text as it is, and also shuffled, reversed or otherwise perturbed, as in
Kallini et al. (2024). Each perturbed language is then compared with its control.

>>> impossible("text.txt", out="results", languages=["shuffle", "local-3"])["differences"]
"""
