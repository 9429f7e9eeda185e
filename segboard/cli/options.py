"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

import click

from segboard.problems import Refused

Command = TypeVar("Command", bound=Callable[..., Any])

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


def ending_in(
    *endings: str,
) -> Callable[[click.Context, click.Parameter, Path | None], Path | None]:
    """`--report *.csv`, with the name forgotten, would overwrite the first table."""

    def check(_ctx: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in endings:
            message = f"{option.opts[0]} needs a name ending in {endings[0]}."
            raise Refused.because("bad_option", message, str(path))
        if path and not path.parent.is_dir():
            raise Refused.because(
                "unwritable", "cannot be written: there is no such folder.", str(path)
            )
        return path

    return check


def _parse_crop(
    _ctx: click.Context, _option: click.Parameter, text: str | None
) -> int | Literal["none"] | None:
    if text is None:
        return None
    if text.lower() == "none":
        return "none"
    if not text.isdecimal():
        raise click.BadParameter("give the window's side in voxels, or none")
    return int(text)


protocol_option = click.option(
    "--protocol",
    required=True,
    metavar="NAME|FILE",
    help="A preset (see `segboard protocols`) or a TOML file.",
)
report_option = click.option(
    "--report",
    type=NEW_FILE,
    callback=ending_in(".html", ".htm"),
    metavar="FILE.html",
    help="Write tables, figures and methods into one file.",
)
cases_option = click.option(
    "--cases",
    type=EXISTING_FILE,
    help="Only these cases: one id a line, or a table's first column.",
)
crop_option = click.option(
    "--crop",
    metavar="N|none",
    callback=_parse_crop,
    help="Take the central N×N of each axial slice, or whole volumes.",
)
reference_pattern_option = click.option(
    "--reference-pattern",
    metavar="PATTERN",
    help="Which of the reference's files are the masks, as in {id}/mri/aseg.",
)
jobs_option = click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Cases at a time.  [default: up to one for each core]",
)


def declaration_options(command: Command) -> Command:
    """Gives the command the arguments of `Declarations.parse`."""
    for name, metavar, text in (
        ("--pattern", "PATTERN", "Which files are the predictions, as in {id}/labels/{label}."),
        ("--layout", "ckji", "The axes of arrays that have no geometry; - marks a flipped one."),
        ("--channels", "a,b,c", "The region, or the label, of each channel."),
    ):
        command = click.option(name, metavar=metavar, help=text)(command)
    return click.option(
        "--label-map",
        metavar="1:2,2:1",
        multiple=True,
        callback=lambda _ctx, _option, maps: ",".join(maps) or None,
        help="Your labels, each with the protocol's; all pairs apply at once.",
    )(command)
