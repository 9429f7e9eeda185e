import click

from segboard.cli.output import json_option, print_json


@click.group()
def user() -> None:
    """Add users, and make one-time links for them."""


@user.command()
@click.argument("name")
@click.option("--organizer", is_flag=True, help="Let the user create challenges.")
@click.option("--operator", is_flag=True, help="Let the user see the page of workers and queue.")
@click.option("--email", help="The user's address, taken as verified.")
@json_option
def add(name: str, organizer: bool, operator: bool, email: str | None, as_json: bool) -> None:
    """Add a user. Prints an API token, and a one-time link to choose a password."""
    from app.accounts.links import make_link
    from app.accounts.tokens import create_token
    from app.accounts.users import create_user
    from app.core.database import migrated_session

    with migrated_session() as db:
        added = create_user(
            db, name, email=email, may_create_challenges=organizer, is_operator=operator
        )
        token = create_token(db, added, "first token")
        link = make_link(db, added, "reset-password")
        db.commit()
    if as_json:
        print_json({"name": added.name, "token": token, "password_link": link})
    else:
        click.echo(
            f"Added {added.name}.\nAPI token: {token}\nTo choose a password, open ", nl=False
        )
        _print_link(link)


@user.command()
@click.argument("name")
@click.option("--verify", is_flag=True, help="A link that verifies the user's address instead.")
@json_option
def link(name: str, verify: bool, as_json: bool) -> None:
    """Print a one-time link with which a user chooses a new password."""
    from app.accounts.links import make_link
    from app.accounts.users import user_named
    from app.core.database import migrated_session
    from app.core.errors import Conflict

    with migrated_session() as db:
        found = user_named(db, name)
        if verify and not found.unverified_email:
            raise Conflict(f"{found.name} has no address that waits to be verified.")
        url = make_link(db, found, "verify-email" if verify else "reset-password")
        db.commit()
    if as_json:
        print_json({"link": url, "email": found.unverified_email if verify else found.email})
    else:
        _print_link(url, f" Send it to {found.unverified_email}." if verify else "")


@user.command(name="set")
@click.argument("name")
@click.option("--organizer/--no-organizer", default=None, help="May create challenges.")
@click.option("--operator/--no-operator", default=None, help="Sees the page of workers and queue.")
def set_rights(name: str, organizer: bool | None, operator: bool | None) -> None:
    """Change what a user may do on the whole site."""
    from app.accounts.users import user_named
    from app.core.database import migrated_session

    with migrated_session() as db:
        found = user_named(db, name)
        if organizer is not None:
            found.may_create_challenges = organizer
        if operator is not None:
            found.is_operator = operator
        db.commit()
    rights = {"an organizer": found.may_create_challenges, "an operator": found.is_operator}
    held = " and ".join(right for right, is_held in rights.items() if is_held)
    click.echo(f"{found.name} is {held or 'neither an organizer nor an operator'}.")


def _print_link(url: str, more: str = "") -> None:
    from app.accounts.links import LIFETIME_HOURS

    has_address = not url.startswith("/")
    click.echo(url if has_address else f"http://127.0.0.1:8000{url}")
    click.echo(f"The link works once, within {LIFETIME_HOURS} hours.{more}", err=True)
    if not has_address:
        click.echo("If the server has another address, set SEGBOARD_PUBLIC_URL.", err=True)
