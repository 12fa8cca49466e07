"""Targeted syntactic test suites: SyntaxGym and BLiMP."""
