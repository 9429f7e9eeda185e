"""Celery tasks: claim, score, record, sweep."""
