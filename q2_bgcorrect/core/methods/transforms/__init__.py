"""One module per transform from abundances to unconstrained values."""
