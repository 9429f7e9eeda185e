"""The server: accounts, challenges, submissions and leaderboards, with their routes."""
