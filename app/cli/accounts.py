"""`wardcast user` and `wardcast token`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from app.core.roles import Role

if TYPE_CHECKING:
    from app.settings import Settings
    from app.store.auth.accounts import Account

DEFAULT_BASE_URL = "http://127.0.0.1:8000"

commands = typer.Typer()
user_commands = typer.Typer(help="Add people who can sign in.", no_args_is_help=True)
token_commands = typer.Typer(help="Make keys for the API.", no_args_is_help=True)
commands.add_typer(user_commands, name="user")
commands.add_typer(token_commands, name="token")

RoleOption = Annotated[Role, typer.Option(help="What the account may do.")]
SiteOption = Annotated[
    list[str] | None, typer.Option(help="Limit it to this site and those under it. Repeatable.")
]


@user_commands.command("create")
def create_user(name: str, role: RoleOption, site: SiteOption = None) -> None:
    """Add a user. Asks for a password; given none, prints a link for choosing one."""
    from app.services.accounts import users
    from app.services.accounts.principal import COMMAND_LINE
    from app.settings import load_settings
    from app.store.db.connection import open_database

    settings, password_hash = load_settings(), _prompt_password_hash()
    with open_database(settings).write() as connection:
        user, link_secret = users.create_user(
            connection, COMMAND_LINE, name, role, site or None, password_hash
        )
    typer.echo(_format_sign_in_message(settings, user, link_secret))


@user_commands.command("reset")
def reset_user(name: str) -> None:
    """Replace a user's password and sign them out everywhere."""
    from app.services.accounts import users
    from app.services.accounts.principal import COMMAND_LINE
    from app.settings import load_settings
    from app.store.db.connection import open_database

    settings, password_hash = load_settings(), _prompt_password_hash()
    with open_database(settings).write() as connection:
        user_id = users.get_user_by_name(connection, name).id
        user, link_secret = users.reset_password(connection, COMMAND_LINE, user_id, password_hash)
    typer.echo(_format_sign_in_message(settings, user, link_secret))


@token_commands.command("create")
def create_token(name: str, role: RoleOption, site: SiteOption = None) -> None:
    """Print a new token, which cannot be shown again."""
    from app.services.accounts import tokens
    from app.services.accounts.principal import COMMAND_LINE
    from app.settings import load_settings
    from app.store.db.connection import open_database

    with open_database(load_settings()).write() as connection:
        _, token = tokens.create_token(connection, COMMAND_LINE, name, role, site or None)
    typer.echo(token)


def _prompt_password_hash() -> str | None:
    """Return the hash of the password on stdin, or None if it is empty."""
    from app.services.accounts.passwords import hash_password

    if sys.stdin.isatty():
        prompt = "Password (or Enter, for a one-time link)"
        password = typer.prompt(
            prompt, "", hide_input=True, confirmation_prompt=True, show_default=False, err=True
        )
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    return hash_password(password) if password else None


def _format_sign_in_message(settings: Settings, user: Account, link_secret: str | None) -> str:
    from app.services.accounts.one_time_links import build_link_url

    if link_secret is None:
        return f"{user.name} can now sign in."
    link = build_link_url(settings, DEFAULT_BASE_URL, link_secret)
    return f"{user.name} can choose a password here, once, within three days:\n{link}"
