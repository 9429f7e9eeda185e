"""The `segboard` command.

A command imports its heavy libraries inside its body, so that `--help` and the other commands do
not pay for them.
"""

import atexit
import gc
import importlib
import os
import sys
from functools import cache
from pathlib import Path

import click

from segboard.cli import check, compare, inspect, prepare, protocols, run, score, submit
from segboard.cli.output import print_refusal
from segboard.problems import Refused

LIBRARY_COMMANDS = [
    check.check,
    compare.compare,
    inspect.inspect,
    prepare.prepare,
    protocols.protocols,
    run.run,
    score.score,
    submit.submit,
]
LONG_LIVED = ("demo", "serve", "worker")


@cache
def _server_commands() -> dict[str, click.Command]:
    """The commands of `app.cli`.

    A wheel carries the server's packages in `segboard/_server`, so that a user's own `app` or
    `worker` keeps its name. That folder goes first on the path, and spawned processes inherit it.
    """
    library = Path(__file__).parent.parent
    bundled = library / "_server"
    sys.path.insert(0, str(bundled if bundled.is_dir() else library.parent))
    return {command.name: command for command in importlib.import_module("app.cli").SERVER_COMMANDS}


class Commands(click.Group):
    """Adds the server's commands when they are asked for, and reports refusals in words."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *_server_commands()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or _server_commands().get(cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Refused as refusal:
            print_refusal(ctx, refusal)
            ctx.exit(1)


@click.group(cls=Commands, commands=LIBRARY_COMMANDS)
@click.version_option(package_name="segboard")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Score medical image segmentations, and run challenges on them."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # cases, not sums, run side by side
    if ctx.invoked_subcommand not in LONG_LIVED:
        # Importing numba and nibabel makes many objects and little garbage. Looking through them
        # again and again would be a quarter of a short command.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
