"""The caller of a service: its permissions and its identity in the audit log."""

from dataclasses import dataclass

from sqlalchemy import Connection

from app.core.errors import ForbiddenError, NotFoundError
from app.core.roles import ROLES, Role
from app.core.series_key import is_within
from app.store.auth import audit_log
from app.store.auth.accounts import Account, AccountKind

NO_SUCH_SITE = "There is no such site among those that you may see."


@dataclass(frozen=True)
class Principal:
    account_id: int
    kind: AccountKind
    name: str
    role: Role
    sites: tuple[str, ...] | None
    """The accessible sites, each with its descendants. None means every site."""
    client_ip: str | None = None

    @classmethod
    def from_account(cls, account: Account) -> Principal:
        return cls(account.id, account.kind, account.name, account.role, account.sites)

    @property
    def actor(self) -> str:
        """The name in the audit log, which distinguishes a token from a user of the same name."""
        return self.name if self.kind == "user" else f"{self.name} ({self.kind.replace('_', ' ')})"

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require_role(self, role: Role) -> None:
        if not self.has_role(role):
            raise ForbiddenError(f"This needs the {role} role, and yours is {self.role}.")

    def can_access_site(self, site: str) -> bool:
        return self.sites is None or is_within(site, self.sites)

    def require_site(self, site: str) -> None:
        """Raise the same error whether `site` is inaccessible or does not exist."""
        if not self.can_access_site(site):
            raise NotFoundError(NO_SUCH_SITE)

    def record_audit(self, connection: Connection, action: str, detail: str = "") -> None:
        """Add an audit entry in the transaction of the change that it describes."""
        audit_log.insert_entry(connection, self.actor, action, detail, self.client_ip)


COMMAND_LINE = Principal(0, "user", "command line", "admin", None)
