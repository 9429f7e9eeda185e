"""Pages, the REST API and all else that speaks HTTP."""
