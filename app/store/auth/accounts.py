"""Users and API tokens, with their roles and the sites they are limited to."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    ForeignKey,
    Integer,
    Table,
    Text,
    select,
)

from app.core.errors import InputError
from app.core.roles import Role
from app.store.db.schema import UtcDateTime, get_utc_now, metadata
from app.store.sites.sites import read_sites, resolve_paths, sites

AccountKind = Literal["user", "single_sign_on", "token"]
USER_KINDS: tuple[AccountKind, ...] = ("user", "single_sign_on")

accounts = Table(
    "accounts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    # The lookup key of a user. NULL for tokens, so that their names need not be unique.
    Column("login", Text, unique=True),
    Column("password_hash", Text),
    Column("role", Text, nullable=False),
    # Stored separately from `account_sites`, so that deleting the last site never grants all sites.
    Column("limited", Boolean, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("last_seen_at", UtcDateTime),
    sqlite_autoincrement=True,
)

account_sites = Table(
    "account_sites",
    metadata,
    Column("account_id", ForeignKey(accounts.c.id, ondelete="CASCADE"), primary_key=True),
    Column("site_id", ForeignKey(sites.c.id, ondelete="CASCADE"), primary_key=True),
)


class Account(NamedTuple):
    id: int
    kind: AccountKind
    name: str
    role: Role
    created_at: datetime
    last_seen_at: datetime | None
    sites: tuple[str, ...] | None
    """None stands for every site."""

    @property
    def summary(self) -> str:
        """For the audit log."""
        site_list = "all sites" if self.sites is None else ", ".join(self.sites) or "no site"
        return f"{self.name}: {self.role} of {site_list}"


def normalize_login(name: str) -> str:
    return "user " + unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def list_accounts(connection: Connection, *kinds: AccountKind) -> list[Account]:
    matching_accounts = _select_accounts(connection, accounts.c.kind.in_(kinds))
    return sorted(matching_accounts, key=lambda account: (account.name.casefold(), account.id))


def find_account(connection: Connection, account_id: int) -> Account | None:
    return next(iter(_select_accounts(connection, accounts.c.id == account_id)), None)


def find_account_by_login(connection: Connection, login: str) -> Account | None:
    return next(iter(_select_accounts(connection, accounts.c.login == login)), None)


def has_admin(connection: Connection) -> bool:
    """Return whether an admin account other than a token exists."""
    admin_query = select(accounts.c.id).where(
        accounts.c.role == "admin", accounts.c.kind != "token"
    )
    return connection.scalar(admin_query.limit(1)) is not None


def create_account(
    connection: Connection,
    kind: AccountKind,
    name: str,
    role: Role,
    site_paths: Sequence[str] | None = None,
    login: str | None = None,
) -> Account:
    if kind == "user":
        login = normalize_login(name)
    insert = accounts.insert().values(
        kind=kind, name=name, login=login, role=role, limited=True, created_at=get_utc_now()
    )
    account_id = connection.execute(insert.returning(accounts.c.id)).scalar_one()
    return set_access(connection, account_id, role, site_paths)


def set_access(
    connection: Connection, account_id: int, role: Role, site_paths: Sequence[str] | None
) -> Account:
    id_condition = accounts.c.id == account_id
    connection.execute(
        accounts.update().where(id_condition).values(role=role, limited=site_paths is not None)
    )
    connection.execute(account_sites.delete().where(account_sites.c.account_id == account_id))
    if site_paths:
        sites_by_path = read_sites(connection)
        paths = set(resolve_paths(connection, site_paths).values())
        if unknown := paths - sites_by_path.keys():
            raise InputError(f"There is no site named {min(unknown)}.")
        rows = [{"account_id": account_id, "site_id": sites_by_path[path].id} for path in paths]
        connection.execute(account_sites.insert(), rows)
    return _select_accounts(connection, id_condition)[0]


def remove_account(connection: Connection, account_id: int) -> None:
    connection.execute(accounts.delete().where(accounts.c.id == account_id))


def get_password_hash(connection: Connection, account_id: int) -> str | None:
    return connection.scalar(select(accounts.c.password_hash).where(accounts.c.id == account_id))


def set_password_hash(connection: Connection, account_id: int, password_hash: str | None) -> None:
    statement = accounts.update().where(accounts.c.id == account_id)
    connection.execute(statement.values(password_hash=password_hash))


def _select_accounts(connection: Connection, condition: ColumnElement[bool]) -> list[Account]:
    columns = [accounts.c[name] for name in Account._fields[:-1]]
    rows = connection.execute(select(*columns, accounts.c.limited).where(condition)).all()
    paths = defaultdict(list)
    if any(row.limited for row in rows):
        granted = select(accounts.c.id, sites.c.path).join_from(accounts, account_sites).join(sites)
        for account_id, path in connection.execute(granted.where(condition)):
            paths[account_id].append(path)
    return [
        Account._make((*row[:-1], tuple(sorted(paths[row.id])) if row.limited else None))
        for row in rows
    ]
