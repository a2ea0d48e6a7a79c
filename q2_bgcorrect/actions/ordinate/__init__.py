"""Ordinations that are free of confounders."""
