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
def main() -> None:
    """Score medical image segmentations, and run challenges on them."""
    # Together these take a third off the start and end of a command. Importing numba and nibabel
    # makes many objects and little garbage, and cases run side by side without BLAS's threads.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
