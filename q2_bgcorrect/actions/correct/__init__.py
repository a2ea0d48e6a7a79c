"""A table with less of the batch in it."""
