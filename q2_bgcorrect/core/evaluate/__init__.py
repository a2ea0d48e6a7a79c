"""Measures of how much batch and biology a table holds."""
