"""The commands that need the server's database. `segboard.cli` adds them to its own."""

from app.cli import challenge, demo, installation, user, worker

SERVER_COMMANDS = [
    installation.backup,
    challenge.challenge,
    demo.demo,
    installation.migrate,
    installation.restore,
    installation.serve,
    user.user,
    worker.worker,
]
