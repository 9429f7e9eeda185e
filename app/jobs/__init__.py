"""Work for the workers: Celery runs it, and the database is the record."""
