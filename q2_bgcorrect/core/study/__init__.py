"""The table, the metadata columns and their roles, and what a design allows."""
