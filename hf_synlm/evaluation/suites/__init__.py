"""Targeted syntactic test suites: SyntaxGym files and minimal pairs."""
