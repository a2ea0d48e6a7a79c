"""Thin actions: align the inputs, call the core, wrap the outputs."""
