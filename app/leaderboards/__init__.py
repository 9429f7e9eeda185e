"""Rankings, their analysis and their reports."""
