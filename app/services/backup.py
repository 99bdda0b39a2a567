"""Backing up to a file and restoring from one."""

import os
import tempfile
from pathlib import Path

from app.core.errors import InputError
from app.services.accounts.principal import Principal
from app.settings import Settings
from app.store.db.backup import restore_backup, write_backup
from app.store.db.connection import Database


def create_backup_file(
    database: Database, settings: Settings, principal: Principal, path: Path, replace: bool
) -> int:
    """Write the backup atomically, so a failure leaves an earlier file intact. Return its rows."""
    principal.require_role("admin")
    if path.exists() and not replace:
        raise InputError(f"{path} exists. Choose another name, or add --replace.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".backup-") as directory:
            temporary_path = Path(directory) / path.name
            temporary_path.touch(mode=0o600)
            with temporary_path.open("wb") as stream:
                row_count = write_backup(database, settings, stream)
                stream.flush()
                os.fsync(stream.fileno())
            temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    with database.write() as connection:
        principal.record_audit(connection, "data.backup", path.name)
    return row_count


def restore_backup_file(
    database: Database, settings: Settings, principal: Principal, path: Path, replace: bool
) -> int:
    principal.require_role("admin")
    row_count = restore_backup(database, settings, path, replace)
    with database.write() as connection:
        principal.record_audit(connection, "data.restore", path.name)
    return row_count
