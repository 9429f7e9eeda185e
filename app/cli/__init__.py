"""The commands that need the server's database. `segboard.cli` adds them to its own."""

from app.cli import backup, challenge, demo, migrate, restore, serve, user, worker
from segboard.cli import compare

SERVER_COMMANDS = [
    backup.backup,
    challenge.challenge,
    compare.compare,
    demo.demo,
    migrate.migrate,
    restore.restore,
    serve.serve,
    user.user,
    worker.worker,
]
