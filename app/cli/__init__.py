"""The `segboard` command.

Each module here defines the command or group of its own name. It imports its heavy libraries
inside the command's body, so that `--help` and the other commands do not pay for them.
"""

import atexit
import gc
import importlib
import os
import pkgutil

import click

from segboard.problems import Refused

LONG_LIVED = ("demo", "serve", "worker")


class Commands(click.Group):
    """Finds subcommands by module name, and reports any refusal without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name
        )
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Refused as refusal:
            from app.cli._output import print_refusal

            print_refusal(ctx, refusal)
            ctx.exit(1)


@click.group(cls=Commands)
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
