"""Challenges, their phases, and the versions of what each phase is scored against."""
