import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from segboard.cli.options import (
    EXISTING_FILE,
    cases_option,
    crop_option,
    protocol_option,
    reference_pattern_option,
)
from segboard.cli.output import write_files
from segboard.cli.progress import progress_bar
from segboard.problems import Refused

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from app.challenges.models import Version
    from app.challenges.schemas import NewVersion

reference_option = click.option(
    "--reference",
    required=True,
    type=click.Path(exists=True, path_type=Path),
    help="A folder or an archive of reference masks.",
)
private_option = click.option(
    "--private-cases",
    type=EXISTING_FILE,
    help="Cases that give no feedback until they are revealed.",
)
scans_option = click.option(
    "--scans",
    type=click.Path(exists=True, path_type=Path),
    help="A folder or an archive of the scans that containers run on.",
)
owner_option = click.option("--owner", metavar="NAME", help="The user who will organize it.")


@click.group()
def challenge() -> None:
    """Create challenges, and load their reference masks."""


@challenge.command()
@click.argument("slug")
@protocol_option
@reference_option
@cases_option
@private_option
@reference_pattern_option
@crop_option
@owner_option
@click.option("--title", default="", help="The title that pages show.")
@scans_option
@click.option(
    "--containers",
    metavar="NAME|FILE",
    help="Take containers, with the interface folder, grand-challenge, flare or a TOML file.",
)
@click.option("--tryout-cases", type=EXISTING_FILE, help="Cases whose logs the teams may read.")
def create(
    slug: str,
    reference: Path,
    owner: str | None,
    title: str,
    scans: Path | None,
    containers: str | None,
    tryout_cases: Path | None,
    **scoring: Any,
) -> None:
    """Create an open, public challenge with one phase, `main`."""
    from app.accounts.users import user_named
    from app.challenges.schemas import NewChallenge, NewPhase
    from app.core.fields import parse
    from app.workflows.local_files import create_from_masks

    new, changes = parse(NewChallenge, {"slug": slug, "title": title}), _changes(**scoring)
    if bool(scans) != bool(containers) or (tryout_cases and not containers):
        raise click.UsageError("A phase that takes containers needs both --containers and --scans.")
    settings = containers and _container_settings(containers, tryout_cases)
    phase = parse(NewPhase, {"slug": "main", "title": "Main phase", "containers": settings})
    with _database() as db:
        user = user_named(db, owner) if owner else None
        version = _loaded(partial(create_from_masks, db, user, new, phase), changes, reference)
        db.commit()
        if scans:
            _load_first_scans(db, version, scans)
        _describe(version)
    click.echo("Teams can submit there while `segboard serve` runs.")


@challenge.command()
@click.argument("file", type=EXISTING_FILE)
@owner_option
def apply(file: Path, owner: str | None) -> None:
    """Create or change a challenge from its TOML definition."""
    from app.accounts.users import user_named
    from app.challenges.access import command_line_access
    from app.challenges.editing import add_organizer
    from app.core.errors import NotFound
    from app.workflows.definitions import apply_definition, create_challenge, parse_definition

    definition = parse_definition(file.read_bytes(), file.name)
    with _database() as db:
        user = user_named(db, owner) if owner else None
        try:
            access = command_line_access(db, definition.slug)
        except NotFound:
            done = f"Created {create_challenge(db, user, definition).url}"
        else:
            apply_definition(db, access, definition)
            if owner:
                add_organizer(db, access, owner)
            done = f"Updated {access.challenge.url}"
        db.commit()
    click.echo(done)


@challenge.command()
@click.argument("slug")
@click.argument("phase")
@reference_option
@click.option("--protocol", metavar="NAME|FILE", help="A preset or a TOML file.")
@cases_option
@private_option
@reference_pattern_option
@crop_option
@click.option("--reason", help="What was corrected.")
@click.option("--drop-cases", type=EXISTING_FILE, help="Cases to take out of the phase.")
@click.option("--drop-deleted", is_flag=True, help="Let entries without an archive drop out.")
@click.option("--publish-private", is_flag=True, help="Let cases leave the private list.")
def load(slug: str, phase: str, reference: Path, **scoring: Any) -> None:
    """Load or correct a phase's masks. Options that are left out keep their values."""
    from app.challenges.access import command_line_access, find_phase
    from app.workflows.local_files import load_masks

    changes = _changes(**scoring)
    with _database() as db:
        access = command_line_access(db, slug)
        found = find_phase(access.challenge, phase)
        version = _loaded(partial(load_masks, db, access, found), changes, reference)
        db.commit()
        _describe(version)


@challenge.command("load-scans")
@click.argument("slug")
@click.argument("phase")
@click.argument("scans", type=click.Path(exists=True, path_type=Path))
def load_scans(slug: str, phase: str, scans: Path) -> None:
    """Load or replace the scans that a phase's containers run on."""
    from app.challenges.access import command_line_access, find_phase
    from app.workflows.local_files import load_local_scans

    with _database() as db:
        access = command_line_access(db, slug)
        load_local_scans(db, access, find_phase(access.challenge, phase), scans)
        db.commit()
    click.echo("The scans are loaded.")


@challenge.command("add-organizer")
@click.argument("slug")
@click.argument("name")
def add_organizer(slug: str, name: str) -> None:
    """Make a user an organizer of a challenge."""
    from app.challenges import editing
    from app.challenges.access import command_line_access

    with _database() as db:
        editing.add_organizer(db, command_line_access(db, slug), name)
        db.commit()
    click.echo(f"{name} organizes {slug}.")


@challenge.command("save-site")
@click.argument("slug")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def save_site(slug: str, folder: Path) -> None:
    """Save the pages that a stranger can see into a new folder, as a static site."""
    from app.challenges.access import command_line_access
    from app.http.application import create_app
    from app.http.static_site import site_files

    with _database() as db:
        files = site_files(create_app(), db, command_line_access(db, slug).challenge)
    # Pages of an earlier save may show what has been hidden since.
    write_files(folder, files, exist_ok=False)
    click.echo(f"Open {folder / 'index.html'}")


def _loaded(load: Callable[..., "Version"], changes: "NewVersion", masks: Path) -> "Version":
    """Labels that come from the masks are shown first, and at a terminal confirmed."""
    from segboard.scoring.prepared_references import UNCONFIRMED_LABELS

    try:
        with progress_bar("Checking the masks") as progress:
            return load(changes, masks, progress)
    except Refused as refusal:
        if refusal.problems[0].code != UNCONFIRMED_LABELS:
            raise
        click.echo(refusal.problems[0], err=True)
    if sys.stdin.isatty():
        click.confirm("Go on?", abort=True, err=True)
    return _loaded(load, changes.model_copy(update={"publish_labels": True}), masks)


def _database() -> "Session":
    from app.core.database import migrated_session
    from app.operations.stored_files import require_own_storage

    db = migrated_session()
    require_own_storage()
    return db


def _changes(**options: Any) -> "NewVersion":
    """The options that were given, with each file's name replaced by its content."""
    from app.challenges.schemas import NewVersion
    from app.core.fields import parse
    from segboard.io.case_lists import read_case_ids
    from segboard.protocols import load_protocol, preset_names

    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & {"cases", "private_cases", "drop_cases"}:
        given[name] = read_case_ids(given[name].read_bytes(), given[name].name)
    if "protocol" in given and given["protocol"] not in preset_names():
        load_protocol(given["protocol"])
        given["protocol"] = Path(given["protocol"]).read_text("utf-8-sig")
    return parse(NewVersion, given)


def _load_first_scans(db: "Session", version: "Version", scans: Path) -> None:
    """In a transaction of their own, because copying them takes longer than a lock may be held.

    If they are refused the new challenge goes too, so that the same command can be given again.
    """
    from app.challenges.access import command_line_access
    from app.challenges.containers import check_tryout_cases
    from app.workflows.deletion import delete_challenge
    from app.workflows.local_files import load_local_scans

    access = command_line_access(db, version.phase.challenge.slug)
    try:
        check_tryout_cases(version.phase)
        load_local_scans(db, access, version.phase, scans)
    except Refused:
        delete_challenge(db, access)
        db.commit()
        raise
    db.commit()


def _container_settings(interface: str, tryout_cases: Path | None) -> dict[str, Any]:
    from segboard.containers.interface import interface_names, load_interface
    from segboard.io.case_lists import case_ids

    if interface not in interface_names():
        load_interface(interface)
        interface = Path(interface).read_text("utf-8-sig")
    return {"interface": interface, "tryout_cases": case_ids(tryout_cases) or []}


def _describe(version: "Version") -> None:
    from app.core.settings import settings

    for note in version.report["notes"]:
        click.echo(f"Note: {note}", err=True)
    private = f" and {version.private_count} private" if version.private_count else ""
    cases = "case" if version.case_count == 1 else "cases"
    click.echo(
        f"{settings().public_url}{version.phase.url}: version {version.number} is "
        f"{version.status}, with {version.public_count} public{private} {cases} "
        f"under {version.protocol.name}."
    )
