"""Argument parsing for the `synlm` command."""
