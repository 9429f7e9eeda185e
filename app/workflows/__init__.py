"""Changes that span several subjects."""
