"""Probabilistic context-free grammars with word-order switches: file formats, analysis and the exact oracle."""
