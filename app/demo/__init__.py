"""A synthetic challenge to try the server on."""
