"""Planned contrasts: how much higher a value is in some conditions than in others."""
