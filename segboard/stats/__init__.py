"""Rankings, tests and bootstrap intervals, on plain numbers."""
