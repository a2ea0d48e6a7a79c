"""The step contract, recipes, the way back and saved state; and every method."""
