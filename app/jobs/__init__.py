"""Work for the workers. The database holds the queue, and the broker only says "look now"."""
