"""One module per correction. Each joins the registry by naming a `Correction`."""
