"""Pages. Each module's `router` is served from the root."""
