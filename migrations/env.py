"""Alembic's entry point, for `app.store.db.connection.upgrade` and for the `alembic` command."""

from contextlib import ExitStack
from typing import Any, Literal

from alembic import context

from app.settings import load_settings
from app.store.db.connection import Database
from app.store.db.schema import UtcDateTime, load_metadata


def render_item(_kind: str, item: Any, _context: object) -> str | Literal[False]:
    # A revision must not import types that a later release may change.
    return "sa.DateTime(timezone=True)" if isinstance(item, UtcDateTime) else False


with ExitStack() as stack:
    connection = context.config.attributes.get("connection")
    if connection:
        context.configure(connection, transactional_ddl=True)
    else:
        context.configure(
            stack.enter_context(Database(load_settings()).write()),
            target_metadata=load_metadata(),
            render_as_batch=True,
            render_item=render_item,
        )
    context.run_migrations()
