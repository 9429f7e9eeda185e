"""What every command puts out the same way: JSON, files and refusals."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import click

from segboard.problems import Refused

WANTS_JSON = "segboard.json"


def _remember_json(ctx: click.Context, _option: click.Parameter, value: bool) -> bool:
    ctx.meta[WANTS_JSON] = value
    return value


json_option = click.option(
    "--json", "as_json", is_flag=True, is_eager=True, callback=_remember_json, help="Print JSON."
)


def print_json(document: object) -> None:
    from segboard.metrics.values import jsonable

    click.echo(json.dumps(jsonable(document), indent=2, allow_nan=False))


def print_refusal(ctx: click.Context, refusal: Refused) -> None:
    if ctx.meta.get(WANTS_JSON):
        print_json({"problems": [asdict(problem) for problem in refusal.problems]})
    else:
        click.echo(f"Refused:\n{refusal}", err=True)


def write_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise Refused.unwritable(path, error) from None


def write_files(folder: Path, files: Iterable[tuple[str, bytes]], exist_ok: bool = True) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=exist_ok)
    except OSError as error:
        raise Refused.unwritable(folder, error) from None
    for name, content in files:
        write_file(folder / name, content)
