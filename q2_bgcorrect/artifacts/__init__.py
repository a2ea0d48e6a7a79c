"""Semantic types, formats and transformers, and fast table and distance I/O."""
