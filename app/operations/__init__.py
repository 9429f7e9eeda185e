"""For whoever runs the server: logs, metrics, health, the queue, and backups."""
