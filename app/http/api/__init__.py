"""REST routes. Each module's `router` is served under /api/v1."""
