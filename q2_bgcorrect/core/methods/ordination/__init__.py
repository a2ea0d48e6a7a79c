"""PCoA and its adjusted forms."""
